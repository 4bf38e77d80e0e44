// Writing equations into the page. Whatever comes from `data` stays text.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const numbers = Float64Array.from(data.live?.start ?? [], Number);
const SLOT = /\u2060(\d+)/g;  // the place of a live number; see page.py

function translated(english, ...parts) {
  return (data.words[english] ?? english).replaceAll("{}", () => parts.shift());
}

// As notation.py writes a number. A given is whole, if it seems to have been typed.
function spelled(number, isGiven = false) {
  if (!isFinite(number)) return String(number).replace("Infinity", "∞").replace("-", "−");
  const {digits, decimals} = data.live;
  const isTyped = isGiven && +number.toPrecision(10) === +number.toPrecision(13);
  const whole = Math.abs(number) < 1e6 ? String(Math.trunc(Math.abs(number))).length : 0;
  const rounded = +number.toPrecision(isTyped ? 10 : Math.max(digits, whole));
  const isPlain = !rounded || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  let text = isPlain ? String(rounded) : rounded.toExponential().replace("+", "");
  if (decimals !== null && !isTyped) text = (+number.toFixed(decimals) + 0).toFixed(decimals);
  return text.replaceAll("-", "−");
}

function filled(template) {
  const text = template.replace(SLOT, (_, slot) => {
    const [place, isGiven] = data.live.slots[Number(slot)];
    return "\u2060" + spelled(numbers[place], isGiven);
  });
  const signed = text.replace(/\+\s\u2060−/g, "− ").replace(/×\s\u2060(−[^\s]+)/g, "× ($1)");
  return signed.replaceAll("\u2060", "");
}

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// A line breaks only between words, and never inside ∂a/∂x. Its matrices come as in text.py.
function write(element) {
  element.replaceChildren();
  filled(element.template).split(/[\x02\x03]/).forEach((piece, at) => {
    if (at % 2 === 0) {
      for (const word of piece.split(/( +)/)) {
        const isShort = word.trim() && word.length < 30;
        if (isShort) add(element, "span", {className: "word", textContent: word});
        else element.append(word);
      }
      return;
    }
    const table = add(element, "table");
    for (const cells of piece.split("\x1e")) {
      const row = table.insertRow();
      cells.split("\x1f").forEach(cell => row.insertCell().append(cell));
    }
  });
}

function say(parent, tag, template, className = "") {
  const element = add(parent, tag, {template, className: `said ${className}`});
  write(element);
  return element;
}

for (const element of document.querySelectorAll("button, label span")) {
  element.textContent = translated(element.textContent);
}
for (const element of document.querySelectorAll("[aria-label]")) {
  element.ariaLabel = element.title = translated(element.ariaLabel);
}
byId("search").placeholder = byId("search").title;
