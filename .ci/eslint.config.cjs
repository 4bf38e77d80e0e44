// The page's scripts share one scope, so they are linted joined, as the page holds them.
const globals = {...require("globals").browser, compute: "readonly"};

module.exports = [
  require("@eslint/js").configs.recommended,
  {languageOptions: {sourceType: "script", globals}, rules: {"no-control-regex": "off"}},
];
