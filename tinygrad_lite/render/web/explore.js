// Choosing a value or one of its paths, and stepping through the two passes.
const panel = byId("panel"), shapes = [...svg.querySelectorAll(".node, .edge")];
const colour = index => data.colours.paths[index] ?? "#1a1a1a";
let position = -1;  // in data.steps, where -1 is before the first
let current = null;  // the shape that the panel is about

function clear() {
  svg.querySelectorAll(".lit").forEach(stroke => stroke.remove());
  shapes.forEach(shape => shape.classList.remove("dim", "current", "no-value", "no-gradient"));
}

function restart() {
  clear();
  panel.replaceChildren();
  // A disabled button would drop the keyboard's focus.
  byId("back").ariaDisabled = position < 0;
  byId("next").ariaDisabled = position === data.steps.length - 1;
  byId("status").textContent =
    position < 0 ? "" : translated("Step {} of {}", position + 1, data.steps.length);
}

function showAll() {
  position = -1;
  current = null;
  restart();
}

// Paths that share an edge take turns along it, as dashes.
function light(paths, only) {
  clear();
  current?.classList.add("current");
  const shown = paths.filter(path => !only || path === only);
  const edges = new Set(shown.flatMap(path => path.edges));
  if (!edges.size) return;
  const on = new Set([current.id, ...edges, ...shown.flatMap(path => path.nodes)]);
  shapes.forEach(shape => shape.classList.toggle("dim", !on.has(shape.id)));
  for (const id of edges) {
    const sharing = shown.filter(path => path.edges.includes(id));
    const copy = tag => byId(id).appendChild(byId(id).querySelector(tag).cloneNode());
    const head = copy("polygon");
    head.classList.add("lit");
    head.style.fill = head.style.stroke = colour(paths.indexOf(sharing[0]));
    sharing.forEach((path, turn) => {
      const stroke = copy("path");
      stroke.classList.add("lit");
      stroke.style.stroke = colour(paths.indexOf(path));
      stroke.style.strokeDasharray = `10 ${10 * (sharing.length - 1)}`;
      stroke.style.strokeDashoffset = -10 * turn;
    });
  }
}

function select(id) {
  const {heading, key, paths, lines} = data.nodes[id];
  let pinned = null;
  current = byId(id);
  restart();
  light(paths);
  say(panel, "h2", heading);
  say(panel, "p", key, "key");
  const rows = paths.map((path, index) => {
    const row = add(panel, "button", {className: "path", ariaPressed: false});
    row.style.setProperty("--colour", colour(index));
    say(row, "span", path.route, "route");
    path.product.forEach(line => say(row, "span", line));
    row.onmouseenter = () => light(paths, pinned ?? path);
    row.onmouseleave = () => light(paths, pinned);
    row.onclick = () => {
      pinned = pinned === path ? null : path;
      rows.forEach((other, at) => other.ariaPressed = paths[at] === pinned);
      light(paths, pinned);
    };
    return row;
  });
  lines.forEach(line => say(panel, "p", line));
  return rows;
}

function step(by) {
  position = Math.min(position + by, data.steps.length - 1);
  if (position < 0) return showAll();
  restart();
  for (const later of data.steps.slice(position + 1)) {
    if (later.is_forward) later.nodes.forEach(id => byId(id).classList.add("no-value"));
    else [...later.nodes, ...later.edges].forEach(id => byId(id).classList.add("no-gradient"));
  }
  const {is_forward, nodes, edges, lines} = data.steps[position];
  [...nodes, ...edges].forEach(id => byId(id).classList.add("current"));
  keepInView(current = byId(nodes[0]));
  say(panel, "h2", translated(is_forward ? "Forward pass" : "Backward pass"));
  lines.forEach((line, at) => say(panel, "p", line, at === lines.length - 1 ? "key" : ""));
}

// Subscripts and case do not matter: w1 finds W₁.
function search(query) {
  const plain = text => text.normalize("NFKC").replaceAll(" ", "").toLowerCase();
  const tests = [
    name => name === query,
    name => plain(name) === plain(query),
    name => plain(name).includes(plain(query)),
  ];
  const id = tests.map(test => drawn.find(id => test(data.nodes[id].name))).find(Boolean);
  if (!query || !id) return;
  select(id);
  goTo(current);
}

const drawn = Object.keys(data.nodes).filter(byId);
for (const id of drawn) {
  const shape = Object.assign(byId(id), {tabIndex: 0, role: "button"});
  shape.ariaLabel = data.nodes[id].name;
  shape.onclick = () => dragged > 5 || select(id);
  shape.onfocus = () => shape.matches(":focus-visible") && keepInView(shape);
  shape.onkeydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    select(id)[0]?.focus();  // on to its paths. Escape comes back.
  };
}
new Set(drawn.map(id => data.nodes[id].name)).forEach(value => add(byId("names"), "option", {value}));
svg.querySelectorAll("title").forEach(title => title.remove());  // tooltips with Graphviz's ids
for (const kind of ["value", "gradient"]) {
  const texts = svg.querySelectorAll(`text[fill="${data.colours[kind]}"]`);
  texts.forEach(text => text.classList.add(kind));
}

byId("all").onclick = showAll;
byId("back").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("find").onclick = () => current && goTo(current);
byId("search").onchange = event => search(event.target.value);
document.onkeydown = event => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const by = {ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1}[event.key];
  if (by) {
    event.preventDefault();
    step(by);
  }
  if (event.key === "Escape" && panel.contains(event.target) && current) current.focus();
  else if (event.key === "Escape") showAll();
};

const help = [
  translated("Choose a value to see its paths to the output, their products and their sum."),
  translated("Press → and ← to step through both passes. Drag or scroll to move the picture."),
  data.live && translated("Type or drag a number below. Update takes a step on those that are ticked."),
  data.reason && translated("These numbers are fixed: {}", translated(data.reason)),
];
help.filter(Boolean).forEach(textContent => add(byId("help"), "p", {textContent}));
for (const [depth, line] of data.sheet) {
  const element = say(byId("sheet"), depth ? "p" : "h2", line, line.includes("___") ? "blank" : "");
  element.style.marginLeft = `${depth}em`;
}

const asked = Object.keys(data.nodes).find(id => data.nodes[id].selected);
if (asked) select(asked);
else showAll();
// A notebook may load the page before it shows it.
new ResizeObserver((_, observer) => {
  if (!stage.clientWidth) return;
  observer.disconnect();
  if (scale() < 0.3) goTo(current ?? byId(drawn.at(-1)));  // whole, it is too small to read
}).observe(stage);
