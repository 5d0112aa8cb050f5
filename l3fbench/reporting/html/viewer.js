const scenes = JSON.parse(element("scenes").textContent);
const canvas = element("canvas");
const pen = canvas.getContext("2d");
const SIDES = ["a", "b"];
const SCROLL_PAUSE_MS = 300;
// `row` and `column` index the views that the page holds, which may be fewer than the grid has.
const state = { scene: null, viewport: null, row: 0, column: 0, showsB: false, images: new Map() };
// The steps of the browser's history that only the top menu lies between share one `visit`, and one state.
let visit = history.state ?? Math.random();

const chosen = (side) => state.scene.sources.find((source) => source.name === element(side).value);

function centralView() {
  const { rows, columns, grid } = state.scene;
  return [rows, columns].map((kept, axis) => kept.indexOf(Math.floor((grid[axis] - 1) / 2)));
}

// An image is fetched when it is first wanted.
function imageAt(url) {
  if (!state.images.has(url)) state.images.set(url, Object.assign(new Image(), { onload: draw, onerror: draw, src: url }));
  return state.images.get(url);
}

// Draws the current view of a source between two canvas columns. Returns what the user should be warned of.
function paint(source, isCentral, from, to) {
  const { rows, columns, size } = state.scene;
  const url = isCentral ? source.urls.centre : source.urls.views;
  const image = imageAt(url);
  if (!image.complete) return "Loading…";
  if (!image.naturalWidth) return "An image is missing: keep the folder viewer/ beside this page.";
  const [width, height] = isCentral ? [size[1], size[0]] : [image.width / columns.length, image.height / rows.length];
  const corner = isCentral ? [0, 0] : [state.column * width, state.row * height];
  const scale = state.viewport.scale(canvas);
  pen.save();
  pen.beginPath();
  pen.rect(from, 0, to - from, canvas.height);
  pen.clip();
  // Smoothing an enlargement would hide noise.
  pen.imageSmoothingEnabled = scale < 1;
  pen.imageSmoothingQuality = "high";
  const topLeft = state.viewport.toCanvas(canvas, [-0.5, -0.5]);
  pen.drawImage(image, ...corner, width, height, ...topLeft, size[1] * scale, size[0] * scale);
  pen.restore();
  if (isCentral) return scale < 1 ? "Reduced to fit. Zoom in to judge noise." : "";
  return `JPEG copy${width < size[1] ? `, reduced to ${width}×${height} px` : ""}. Judge noise in the central view.`;
}

function draw() {
  const { rows, columns, grid } = state.scene;
  const wipes = element("mode").value === "wipe";
  const share = wipes ? element("wipe").value / 100 : Number(!state.showsB);
  const [row, column] = centralView();
  const isCentral = state.row === row && state.column === column;
  resetCanvas(canvas);
  const edge = Math.round(share * canvas.width);
  const warnings = [paint(chosen("a"), isCentral, 0, edge), paint(chosen("b"), isCentral, edge, canvas.width)];
  element("warning").textContent = [...new Set(warnings)].join(" ").trim();
  for (const [side, isBehind] of [["a", share === 0], ["b", share === 1]]) {
    const { label, scores } = chosen(side);
    element(`name-${side}`).textContent = `${side.toUpperCase()}: ${label}\n${scores || "\u00a0"}`;
    element(`name-${side}`).classList.toggle("behind", isBehind);
  }
  element("edge").style.left = `${100 * share}%`;
  element("edge").hidden = element("wipe").hidden = !wipes;
  element("flip").hidden = wipes;
  element("view").textContent =
    `Row ${rows[state.row] + 1}, column ${columns[state.column] + 1} of ${grid[0]}×${grid[1]} views` +
    `${isCentral ? ": the central view, lossless in 8 bits" : ""}. Shown at ${Math.floor(100 * state.viewport.scale(canvas))}%.`;
  drawInsets();
}

// Shows a scene. What the address `wanted` does not name stays as it is, if the scene has it.
function openScene(scene, wanted = new URLSearchParams()) {
  if (scene !== state.scene) {
    Object.assign(state, { scene, viewport: new Viewport(scene.size), images: new Map() });
    [state.row, state.column] = centralView();
  }
  element("scene").selectedIndex = scenes.indexOf(scene);
  element("beside").style.setProperty("--aspect", scene.size[1] / scene.size[0]);
  element("marks").textContent = scene.marks;
  const names = scene.sources.map((source) => source.name);
  const defaults = { a: names[0], b: names.findLast((name) => name !== "(reference)") ?? names[0] };
  for (const side of SIDES) {
    const name = [wanted.get(side), element(side).value, defaults[side]].find((each) => names.includes(each));
    element(side).replaceChildren(...scene.sources.map((source) => new Option(source.label, source.name)));
    element(side).value = name;
  }
  state.viewport.open(wanted);
  if (wanted.has("wipe") || wanted.has("flip")) element("mode").value = wanted.has("flip") ? "flip" : "wipe";
  if (wanted.has("flip")) state.showsB = wanted.get("flip") === "b";
  element("wipe").value = numberIn(wanted, "wipe", element("wipe").value);
  moveTo(Math.round(numberIn(wanted, "row", state.row)), Math.round(numberIn(wanted, "column", state.column)));
}

// The address holds all that the viewer shows, so that Back, Reload and a copied link return to it.
function remember() {
  const { scene, viewport, row, column, showsB } = state;
  const mode = element("mode").value === "flip" ? { flip: showsB ? "b" : "a" } : { wipe: Number(element("wipe").value).toFixed(1) };
  const wanted = { ...scene.place, a: element("a").value, b: element("b").value, ...viewport.address, row, column, ...mode };
  history.replaceState(visit, "", `#${new URLSearchParams([...Object.entries(wanted), ...insetAddress()])}`);
}

const sceneAt = (address) => scenes.find(({ place }) => Object.entries(place).every(([key, name]) => address.get(key) === name));

function followAddress() {
  const scene = sceneAt(currentAddress());
  if (scene && history.state !== visit) {
    visit = history.state ?? Math.random();
    openScene(scene, currentAddress());
  }
  remember();
}

function reveal() {
  element("Viewer").scrollIntoView();
  canvas.focus({ preventScroll: true });
}

function openLink(event) {
  const link = event.target.closest("a.opens");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  remember();
  history.pushState(null, "", link.hash);
  // The link's method is B, which must not be left out of sight.
  state.showsB = true;
  element("wipe").value = 50;
  followAddress();
  reveal();
}

function moveTo(row, column) {
  state.row = clamp(row, 0, state.scene.rows.length - 1);
  state.column = clamp(column, 0, state.scene.columns.length - 1);
  draw();
}

function zoomTo(zoom, place = state.viewport.centre(canvas)) {
  state.viewport.show(place, zoom);
  draw();
}

function flip() {
  // Flipping hides the slider, and a hidden control would hand the keys back to the page.
  canvas.focus({ preventScroll: true });
  element("mode").value = "flip";
  state.showsB = !state.showsB;
  draw();
}

// `begin` takes the press, and returns the function that takes each move.
function onDrag(target, begin) {
  target.onpointerdown = (press) => {
    if (press.button !== 0) return;
    press.preventDefault();
    canvas.focus({ preventScroll: true });
    target.setPointerCapture(press.pointerId);
    target.onpointermove = begin(press);
  };
  target.onlostpointercapture = () => (target.onpointermove = null);
}

onDrag(element("edge"), () => (event) => {
  const box = canvas.getBoundingClientRect();
  element("wipe").value = (100 * (event.clientX - box.left)) / box.width;
  draw();
});
onDrag(canvas, (press) => {
  const { row, column, scene, viewport } = state;
  if ((viewport.zoom > 0) !== press.shiftKey) {
    const place = viewport.placeOf(canvas, press);
    return (event) => {
      viewport.hold(place, canvas, event);
      draw();
    };
  }
  // A drag over half of the image's width passes through every view.
  const step = canvas.clientWidth / 2 / Math.max(scene.rows.length, scene.columns.length);
  return (event) =>
    moveTo(row + Math.round((event.clientY - press.clientY) / step), column + Math.round((event.clientX - press.clientX) / step));
});

let scrolledAt = -Infinity;
element("frame").addEventListener("wheel", (event) => {
  // Someone who is scrolling past the viewer goes on scrolling.
  const isPassing = event.timeStamp - scrolledAt < SCROLL_PAUSE_MS || (event.deltaY >= 0 && !state.viewport.zoom);
  if (isPassing) return;
  event.preventDefault();
  event.stopPropagation();
  state.viewport.turn(canvas, event);
  draw();
}, { passive: false });
addEventListener("wheel", (event) => (scrolledAt = event.timeStamp));

element("Viewer").addEventListener("keydown", (event) => {
  if (event.target.matches("select, button, [type=number]") || event.ctrlKey || event.metaKey || event.altKey) return;
  const { viewport } = state;
  const move = event.target === canvas && { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  const zoom = { "+": 0.5, "=": 0.5, "-": -0.5 }[event.key];
  if (move && event.shiftKey) {
    const [[x, y], step] = [viewport.centre(canvas), canvas.width / viewport.scale(canvas) / 10];
    zoomTo(viewport.zoom, [x + step * move[1], y + step * move[0]]);
  } else if (move) moveTo(state.row + move[0], state.column + move[1]);
  else if (zoom) zoomTo(viewport.zoom + zoom);
  else if (event.key === " ") flip();
  else return;
  event.preventDefault();
});

element("flip").onclick = flip;
element("whole").onclick = () => zoomTo(0);
element("central").onclick = () => moveTo(...centralView());
element("scene").onchange = (event) => openScene(scenes[event.target.selectedIndex]);
element("a").onchange = element("b").onchange = draw;
element("mode").onchange = element("wipe").oninput = element("zoom").oninput = draw;
addEventListener("click", openLink);
afterEachGesture(element("Viewer"), remember);
addEventListener("hashchange", followAddress);
addEventListener("resize", draw);
for (const scene of scenes) element("scene").add(new Option(scene.title));
startInsets(currentAddress());
openScene(sceneAt(currentAddress()) ?? scenes[0], currentAddress());
if (sceneAt(currentAddress()) && performance.getEntriesByType("navigation")[0].type === "navigate") reveal();
