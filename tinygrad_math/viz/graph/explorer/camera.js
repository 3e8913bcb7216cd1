// Which part of the graph is in the window, and the gestures that change that.

const main = document.querySelector("main");
const world = byId("world");
const camera = { x: 0, y: 0, scale: 1, isManual: false }; // manual once the reader has zoomed

/** The scale at which the graph's text is as large as the page's. */
const naturalScale = () => parseFloat(getComputedStyle(document.documentElement).fontSize) / 16;

const scaleToFit = ({ width, height }) =>
  Math.min(main.clientWidth / width, main.clientHeight / height, 1.5 * naturalScale());

function look(x, y, scale = camera.scale, glides = false) {
  Object.assign(camera, { x, y, scale });
  world.classList.toggle("gliding", glides);
  world.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

function centre({ x, y, width, height }, scale, glides) {
  look(
    main.clientWidth / 2 - scale * (x + width / 2),
    main.clientHeight / 2 - scale * (y + height / 2),
    scale,
    glides,
  );
}

/** Move as little as will show each rectangle in turn. The last one wins if not all can be seen. */
function reveal(rectangles, glides) {
  const shifted = (offset, start, size, room) => {
    const margin = Math.max(0, Math.min(24, (room - camera.scale * size) / 2));
    return Math.max(
      margin - camera.scale * start,
      Math.min(offset, room - margin - camera.scale * (start + size)),
    );
  };
  let { x, y } = camera;
  for (const rectangle of rectangles) {
    x = shifted(x, rectangle.x, rectangle.width, main.clientWidth);
    y = shifted(y, rectangle.y, rectangle.height, main.clientHeight);
  }
  look(x, y, camera.scale, glides);
}

function zoom(factor, x = main.clientWidth / 2, y = main.clientHeight / 2) {
  const least = Math.min(camera.scale, scaleToFit(drawing.rectangles.get(tree)) / 2);
  const scale = Math.max(least, Math.min(4 * naturalScale(), camera.scale * factor));
  const ratio = scale / camera.scale;
  camera.isManual = true;
  look(x - ratio * (x - camera.x), y - ratio * (y - camera.y), scale);
}

const pan = (dx, dy) => look(camera.x + dx, camera.y + dy);

function zoomAt(factor, { clientX, clientY }) {
  const { left, top } = main.getBoundingClientRect();
  zoom(factor, clientX - left, clientY - top);
}

main.addEventListener(
  "wheel",
  (event) => {
    if (window !== top && !event.ctrlKey && !event.metaKey) return; // the notebook scrolls
    event.preventDefault();
    const unit = event.deltaMode ? 30 : 1;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan(-unit * event.deltaX, 0);
    else zoomAt(Math.exp(-Math.max(-25, Math.min(25, unit * event.deltaY)) / 120), event);
  },
  { passive: false },
);

// One pointer drags, and two pinch.
const pointers = new Map();
const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

main.addEventListener(
  "pointerdown",
  (event) => event.button || pointers.set(event.pointerId, event),
);
main.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last || (!main.hasPointerCapture(event.pointerId) && distance(event, last) < 5)) return;
  main.setPointerCapture(event.pointerId); // so that the drag does not end in a click
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  if (other) zoomAt(distance(event, other) / (distance(last, other) || 1), other);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, (event) => pointers.delete(event.pointerId));
}
main.addEventListener("pointerleave", (event) => pointers.delete(event.pointerId));
