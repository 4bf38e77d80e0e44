// Editing the leaves, and gradient descent. `compute` is the engine's own traced program.
const {leaves, widths, loss, lossName} = data.live;
const MOST_UPDATES = 2000;  // for one press of Run
let losses = [], running = null;

const labels = [...svg.querySelectorAll("text")].filter(text => text.textContent.includes("\u2060"));
const ruler = document.createElement("canvas").getContext("2d");  // it works in a hidden frame too
for (const text of labels) {
  const [x, y, size, font] = ["x", "y", "font-size", "font-family"].map(key => text.getAttribute(key));
  text.template = text.textContent;
  if (!text.closest(".node, .edge") || text.parentNode.querySelectorAll(`[y="${y}"]`)[1]) continue;
  // A slot is as wide as the longest number, so a line of its own is centred anew.
  ruler.font = `${size}px ${font}`;
  text.setAttribute("x", Number(x) + ruler.measureText(text.template).width / 2);
  text.setAttribute("text-anchor", "middle");
}

function repaint(editing) {
  for (const text of labels) {  // laying text out is most of the work, so only what has changed
    const written = filled(text.template);
    if (text.firstChild.data !== written) text.firstChild.data = written;
  }
  panel.querySelectorAll(".said").forEach(write);
  for (const [id, place] of Object.entries(widths)) {
    for (const line of byId(id).querySelectorAll("path")) line.style.strokeWidth = numbers[place].toFixed(1);
  }
  for (const leaf of leaves) {
    const number = numbers[leaf.place];
    if (leaf.shown === number) continue;
    leaf.shown = number;
    if (leaf.box !== editing) leaf.box.value = isFinite(number) ? +number.toPrecision(5) : "";
    if (leaf.slider === editing) continue;
    const reach = 2 * Math.max(1, Math.ceil(Math.abs(number)));
    Object.assign(leaf.slider, {min: -reach, max: reach, step: reach / 200, value: number});
  }
  plot();
}

function plot() {
  const finite = losses.filter(isFinite);
  const low = Math.min(0, ...finite), high = Math.max(low + 1e-300, ...finite);
  const points = finite.map((y, x) => [300 * x / Math.max(losses.length - 1, 10), 60 * (high - y) / (high - low)]);
  byId("plot").firstChild.setAttribute("points", points.join(" "));
  const ends = losses.length > 1 ? [losses[0], losses.at(-1)] : losses;
  const course = `${lossName} = ${ends.map(number => spelled(number)).join(" → ")}`;
  byId("progress").value = `${course};  ${translated("Updates: {}", losses.length - 1)}`;
}

// After an edit, the plot starts afresh.
function begin(editing) {
  compute(numbers);
  losses = [numbers[loss]];
  repaint(editing);
}

function update() {
  const rate = byId("rate").valueAsNumber;
  if (!byId("rate").reportValidity()) return false;
  for (const {place, gradient, tick} of leaves) {
    if (tick.checked) numbers[place] -= rate * numbers[gradient];
  }
  compute(numbers);
  losses.push(numbers[loss]);
  repaint();
  return isFinite(numbers[loss]);
}

function pause() {
  clearInterval(running);
  running = null;
  byId("run").textContent = translated("Run");
}

function run() {
  const last = losses.length + MOST_UPDATES;
  running = setInterval(() => (update() && losses.length < last) || pause(), 30);
  byId("run").textContent = translated("Stop");
}

for (const leaf of leaves) {
  const row = add(byId("leaves"), "div", {className: "leaf"}), isTracked = leaf.gradient !== null;
  const input = (type, ariaLabel, more) => add(row, "input", {type, ariaLabel, ...more});
  const ticked = {checked: isTracked, disabled: !isTracked};
  leaf.tick = input("checkbox", translated("Update {}", leaf.name), ticked);
  add(row, "span", {textContent: leaf.name, title: leaf.name});
  leaf.box = input("number", leaf.name, {step: "any", required: true});
  leaf.slider = input("range", leaf.name);
  leaf.box.oninput = leaf.slider.oninput = ({target}) => {
    if (!isFinite(target.valueAsNumber)) return;  // half typed
    numbers[leaf.place] = target.valueAsNumber;
    begin(target);
  };
}
byId("update").onclick = update;
byId("run").onclick = () => running ? pause() : run();
byId("reset").onclick = () => {
  pause();
  leaves.forEach(leaf => delete leaf.shown);
  numbers.set(data.live.start.map(Number));
  begin();
};
Object.assign(byId("rate"), {value: data.live.rate, required: true});
window.addEventListener("beforeprint", () => byId("sheet").querySelectorAll(".said").forEach(write));
document.querySelector("footer").hidden = false;
begin();
