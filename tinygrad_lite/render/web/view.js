// Moving about a large picture: by dragging, scrolling, pinching, or the buttons.
const stage = document.querySelector("main"), svg = stage.querySelector("svg");
const view = svg.viewBox.baseVal, {x, y, width, height} = view, whole = {x, y, width, height};
const pointers = new Map();
let dragged = 0;  // pixels since the press, to tell a drag from a click

const scale = () => svg.getScreenCTM().a;
const inPicture = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

function centreOf(element) {
  const box = element.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}

function pan(x, y) {
  const pixels = scale();
  view.x -= x / pixels;
  view.y -= y / pixels;
}

function zoom(factor, [x, y] = centreOf(stage)) {
  const shrink = Math.min(Math.max(1 / factor, scale() / 4), 1.5 * whole.width / view.width);
  const fixed = inPicture(x, y);
  view.x = fixed.x - (fixed.x - view.x) * shrink;
  view.y = fixed.y - (fixed.y - view.y) * shrink;
  view.width *= shrink;
  view.height *= shrink;
}

function fit() {
  Object.assign(view, whole);
}

// Bring a shape to the middle, large enough to read.
function goTo(shape) {
  if (scale() < 0.85) zoom(1 / scale());
  const [x, y] = centreOf(shape), [middleX, middleY] = centreOf(stage);
  pan(middleX - x, middleY - y);
}

function keepInView(shape) {
  const [x, y] = centreOf(shape), box = stage.getBoundingClientRect();
  if (x < box.left || x > box.right || y < box.top || y > box.bottom) goTo(shape);
}

stage.onpointerdown = event => {
  pointers.set(event.pointerId, event);
  dragged = 0;
};
window.onpointerup = window.onpointercancel = event => pointers.delete(event.pointerId);
window.onpointermove = event => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  dragged += Math.hypot(event.x - last.x, event.y - last.y);
  const other = [...pointers.values()].find(pointer => pointer !== event);
  const gap = pointer => Math.hypot(pointer.x - other.x, pointer.y - other.y) || 1;
  if (other) zoom(gap(event) / gap(last), [other.x, other.y]);
  else if (dragged > 5) pan(event.x - last.x, event.y - last.y);
};
stage.onwheel = event => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 400), [event.x, event.y]);
};
byId("closer").onclick = () => zoom(1.4);
byId("farther").onclick = () => zoom(1 / 1.4);
byId("fit").onclick = fit;
window.addEventListener("beforeprint", fit);
