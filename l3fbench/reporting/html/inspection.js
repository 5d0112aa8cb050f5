// Where each image's x lies in a point.
const SIDES = { dark: 0, reference: 2 };
const COLOURS = { fitting: "#00f0b0", far: "#ff7a33", pending: "#f0e442" };
const DRAG_PIXELS = 4;
const PICK_PIXELS = 12;
const FLICKER_MS = 400;
const SWITCHES = ["pooled", "marks", "flicker"];

let scene, images, viewport, pending;
let flickerOnDark = false;
let mayLoseEdits = false;

const say = (text) => (element("prompt").textContent = text);
const radians = (degrees) => (degrees * Math.PI) / 180;

function moved(motion, [x, y]) {
  const [cx, cy] = viewport.middle;
  const [cos, sin] = [Math.cos(radians(motion.theta_deg)), Math.sin(radians(motion.theta_deg))];
  return [cos * (x - cx) - sin * (y - cy) + cx + motion.tx, sin * (x - cx) + cos * (y - cy) + cy + motion.ty];
}

function fitRigid(points) {
  if (points.length < 2) return null;
  const mean = [0, 1, 2, 3].map((i) => points.reduce((sum, point) => sum + point[i], 0) / points.length);
  let [dot, cross] = [0, 0];
  for (const point of points) {
    const [x, y, u, v] = mean.map((value, i) => point[i] - value);
    dot += x * u + y * v;
    cross += x * v - y * u;
  }
  const theta_deg = (Math.atan2(cross, dot) * 180) / Math.PI;
  const [x, y] = moved({ tx: 0, ty: 0, theta_deg }, mean);
  return { tx: mean[2] - x, ty: mean[3] - y, theta_deg };
}

function misfit(motion, point) {
  if (!motion) return 0;
  const [x, y] = moved(motion, point);
  return Math.hypot(x - point[2], y - point[3]);
}

const isFar = (fit, point) => [fit, scene.edit.insist ? null : scene.dense].some((motion) => misfit(motion, point) > data.tolerance);
const worstFirst = (fit) => scene.edit.points.toSorted((a, b) => misfit(fit, b) - misfit(fit, a));

function paint(canvas, image, motion, opacity) {
  if (!image.complete) return;
  const [pen, scale] = [canvas.getContext("2d"), viewport.scale(canvas)];
  pen.save();
  pen.globalAlpha = opacity;
  // Sharp pixels are for clicking; only smoothed ones show a shift of less than a pixel.
  pen.imageSmoothingEnabled = canvas.id === "compare" || scale < 2;
  pen.translate(...viewport.toCanvas(canvas, motion ? moved(motion, viewport.middle) : viewport.middle));
  pen.scale(scale, scale);
  pen.rotate(radians(motion?.theta_deg ?? 0));
  pen.drawImage(image, -image.width / 2, -image.height / 2);
  pen.restore();
}

// Draws each { place, colour, label, towards } as a ring, edged in black to show on any background.
// The earlier marks lie on top, and have the first claim to room for their labels.
function drawMarks(canvas, marks) {
  const pen = canvas.getContext("2d");
  const onScreen = (place) => viewport.toCanvas(canvas, place).map((value) => value / devicePixelRatio);
  pen.save();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "bold 13px system-ui, sans-serif";
  pen.lineJoin = "round";
  // Hundreds of large rings would hide the image.
  const radius = (marks.length > 100 ? 3 : 7) + viewport.zoom;
  for (const { place, colour, towards } of marks.toReversed()) {
    const [x, y] = onScreen(place);
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    if (towards) {
      pen.moveTo(x, y);
      pen.lineTo(...onScreen(towards));
    }
    for (const [strokeStyle, lineWidth] of [["black", 4], [colour, 2]]) Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
  const taken = [];
  for (const { place, colour, label } of marks) {
    const [x, y] = onScreen(place);
    if (x < 0 || y < 0 || x > canvas.clientWidth || y > canvas.clientHeight) continue;
    const [width, gap] = [pen.measureText(label).width, radius + 3];
    const [left, base] = [x + gap + width > canvas.clientWidth ? x - gap - width : x + gap, Math.max(y - 4, 13)];
    if (taken.some(([from, to, at]) => left < to + 6 && from < left + width + 6 && Math.abs(at - base) < 15)) continue;
    taken.push([left, left + width, base]);
    Object.assign(pen, { strokeStyle: "black", lineWidth: 4, fillStyle: colour === COLOURS.fitting ? "white" : colour });
    pen.strokeText(label, left, base);
    pen.fillText(label, left, base);
  }
  pen.restore();
}

function drawComparison() {
  const [canvas, [dark, reference]] = [element("compare"), images.slice(element("pooled").checked ? 2 : 0)];
  const motion = { none: null, dense: scene.dense, points: fitRigid(scene.edit.points) }[element("motion").value];
  const share = Number(element("flicker").checked ? flickerOnDark : element("blend").value);
  resetCanvas(canvas);
  paint(canvas, reference, null, 1);
  paint(canvas, dark, motion, share);
  element("showing").textContent = { 0: "Reference", 1: "Dark view" }[share] ?? `Blend: ${Math.round(100 * share)}% dark view`;
}

function draw() {
  for (const canvas of document.querySelectorAll("canvas")) {
    const height = Math.min((canvas.clientWidth * scene.size[0]) / scene.size[1], Math.max(0.38 * innerHeight, 240));
    canvas.style.height = `${Math.round(height)}px`;
  }
  const [dark, reference] = images.slice(element("pooled").checked ? 2 : 0);
  const fit = fitRigid(scene.edit.points);
  for (const [side, image] of Object.entries({ dark, reference })) {
    const marks = (element("marks").checked ? worstFirst(fit) : []).map((point) => ({
      place: point.slice(SIDES[side]),
      colour: isFar(fit, point) ? COLOURS.far : COLOURS.fitting,
      label: point[4],
      towards: side === "reference" && misfit(scene.dense, point) > data.disagreement && moved(scene.dense, point),
    }));
    if (pending?.side === side) marks.unshift({ place: pending.place, colour: COLOURS.pending, label: "new" });
    resetCanvas(element(side));
    paint(element(side), image, null, 1);
    drawMarks(element(side), marks);
  }
  drawComparison();
}

function addRow(body, cells) {
  const row = body.insertRow();
  for (const cell of cells) row.insertCell().append(...[cell].flat());
  return row;
}

// After a deletion the next row moves under the pointer, so the rest of a double click is ignored.
const button = (label, action) =>
  Object.assign(document.createElement("button"), { textContent: label, onclick: (event) => event.detail > 1 || action() });

// Why `align` would refuse the scene's points, by the rules of its `estimate_manual`; or nothing.
function refusal() {
  const rows = pointRows({ ...scene.edit, inspected: true });
  const points = [...new Map(rows.map((row) => [String(row), row.slice(0, 4)])).values()];
  const [fit, count] = [fitRigid(points), points.length];
  const isSifts = (point) => scene.matches.some((match) => match.every((value, axis) => Math.abs(value - point[axis]) <= data.same_point));
  if (count < data.least_inliers && points.every(isSifts)) {
    return `too few matches. Keep ${data.least_inliers} of SIFT's, or pick points of your own`;
  }
  if (!fit) return "too few points. Pick at least two, far apart";
  const errors = points.map((point) => misfit(fit, point));
  if (Math.max(...errors) > data.tolerance) return `points disagree. Correct those over ${data.tolerance} px off the fit`;
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const squaredGap = ([x, y], [u, v]) => (x - u) ** 2 + (y - v) ** 2;
  const centroid = [0, 1].map((axis) => sum(points.map((point) => point[axis])) / count);
  const scatter = Math.max(Math.hypot(...errors) / Math.sqrt(2 * count - 3), data.click_error);
  const spread = sum(points.map((point) => squaredGap(point, centroid)));
  const lever = scene.radius ** 2 + squaredGap(centroid, viewport.middle);
  const isCertain = scatter * Math.sqrt(2 / count + lever / spread) <= data.largest_uncertainty;
  return isCertain ? "" : "points too few or too close together. Add some far from the others";
}

// What the points mean for the scene's motion, and whether that calls for attention.
function verdict(fit) {
  const { dense, edit } = scene;
  const otherwise = dense ? "Export and scoring use dense's motion." : "dense found no motion.";
  if (!edit.points.length) return dense ? [otherwise, false] : [`${otherwise} Pick at least two points, far apart.`, true];
  if (refusal()) return [`align will not use these points: ${refusal()}. ${otherwise}`, true];
  if (!dense) return [`dense found no motion, so align will fit these points${edit.inspected ? "" : " once you tick Inspected"}.`, false];
  const chord = 2 * Math.sin(radians(fit.theta_deg - dense.theta_deg) / 2);
  const gap = Math.hypot(fit.tx - dense.tx, fit.ty - dense.ty, chord * scene.radius);
  const disagrees = gap + 2 * dense.uncertainty_px > data.disagreement;
  const outcome = edit.insist
    ? "You insist, so they overrule dense."
    : `Export and scoring use dense's motion${disagrees ? ", unless you tick Insist" : ""}.`;
  const relation = `${disagrees ? "disagree" : "agree"} with dense: ${gap.toFixed(2)} px apart`;
  return [`These points ${relation}, and dense is uncertain by ${dense.uncertainty_px.toFixed(2)} px. ${outcome}`, disagrees];
}

const isEdited = (each) => signature(each.edit) !== each.base;

// The name follows the content. Under one name, the browser would number a second file, and the command read the first.
const fileName = () => `points-${shortHash(csvText(data.scenes.filter(belongsInFile)))}.csv`;

function refresh() {
  const { points, inspected, insist } = scene.edit;
  const fit = fitRigid(points);
  element("results").replaceChildren();
  for (const cells of scene.results) addRow(element("results"), cells);
  const numbers = fit ? Object.values(fit).map((value) => value.toFixed(3)) : ["", "", ""];
  addRow(element("results"), [`these ${points.length} points`, ...numbers, isEdited(scene) ? "not yet given to align" : ""]);
  element("points").replaceChildren();
  for (const point of worstFirst(fit)) {
    const errors = [fit, scene.dense].map((motion) => (motion ? misfit(motion, point).toFixed(2) : ""));
    const actions = [button("Show", () => show(point)), button("Delete", () => remove(point))];
    const row = addRow(element("points"), [point[4], point[0].toFixed(1), point[1].toFixed(1), ...errors, actions]);
    row.classList.toggle("far", isFar(fit, point));
  }
  const [text, isAlarming] = verdict(fit);
  Object.assign(element("verdict"), { textContent: text, className: isAlarming ? "far" : "" });
  data.scenes.forEach((each, index) => {
    element("scene").options[index].text = each.label + (each.doubtful ? " (check)" : "") + (isEdited(each) ? " (edited)" : "");
  });
  element("command").textContent = `${commandText(data.command)} --points ~/Downloads/${fileName()}`;
  element("inspected").checked = inspected;
  Object.assign(element("insist"), { checked: insist, disabled: !insist && !(fit && scene.dense) });
  element("undo").disabled = !scene.history.length;
  element("motion").options[1].disabled = !scene.dense;
  element("motion").options[2].disabled = !fit;
  if (element("motion").selectedOptions[0].disabled) element("motion").value = "none";
  const other = pending?.side === "dark" ? "reference" : "dark view";
  const warning = mayLoseEdits ? "This browser cannot keep your edits. Save them before you leave." : "";
  say(pending ? `Now click the same feature in the ${other}.` : scene.notice || warning);
  draw();
}

// Storage may be full, or switched off.
function keep(each) {
  try {
    storeDraft(each);
  } catch {
    mayLoseEdits = true;
  }
}

function change(changes) {
  const edit = { ...scene.edit, inspected: true, ...changes };
  edit.insist &&= edit.inspected && edit.points.length > 0;
  advance(scene, edit);
  commit();
}

function commit() {
  keep(scene);
  pending = null;
  refresh();
}

// Takes over what other tabs have done. Without storage there is no draft, and `keep` warns at the first edit.
function readDrafts(read = readDraft) {
  for (const each of data.scenes) {
    try {
      read(each);
    } catch {}
  }
}

const remove = (point) => change({ points: scene.edit.points.filter((other) => other[4] !== point[4]) });

function show(point) {
  viewport.show(point.slice(0, 2), 3);
  draw();
}

function removeNear(canvas, [x, y]) {
  const at = SIDES[canvas.id];
  const gap = (point) => (Math.hypot(point[at] - x, point[at + 1] - y) * viewport.scale(canvas)) / devicePixelRatio;
  const [nearest] = scene.edit.points.filter((point) => gap(point) <= PICK_PIXELS).sort((a, b) => gap(a) - gap(b));
  if (nearest) remove(nearest);
}

function pick(side, place) {
  if (!isInside(scene, place)) return;
  if (pending && pending.side !== side) {
    const { points } = scene.edit;
    const places = side === "dark" ? [...place, ...pending.place] : [...pending.place, ...place];
    change({ points: [...points, [...places, Math.max(0, ...points.map((point) => point[4])) + 1]] });
  } else {
    pending = { side, place };
    refresh();
  }
}

function listen(canvas) {
  let press = null;
  canvas.onpointerdown = (event) => {
    press = { x: event.clientX, y: event.clientY, place: viewport.placeOf(canvas, event), dragged: false };
  };
  // Only mouse events count the clicks of a double click.
  canvas.onmousedown = (event) => press && (press.repeats = event.detail > 1);
  canvas.onpointermove = (event) => {
    if (!press) return;
    press.dragged ||= Math.hypot(event.clientX - press.x, event.clientY - press.y) > DRAG_PIXELS;
    if (!press.dragged) return;
    viewport.hold(press.place, canvas, event);
    draw();
  };
  canvas.onpointerup = (event) => {
    if (press && !press.dragged && !press.repeats && canvas.id in SIDES) {
      if (event.button === 2 || event.shiftKey) removeNear(canvas, press.place);
      else pick(canvas.id, press.place);
    }
    press = null;
  };
  canvas.onpointerleave = () => (press = null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    viewport.turn(canvas, event);
    draw();
  };
}

// The address holds the scene and how it is shown, so that Back and Reload return to them.
function openAddress() {
  const address = currentAddress();
  scene = data.scenes.find((each) => each.name === address.get("scene")) ?? data.scenes[0];
  images = scene.images.map((src) => Object.assign(new Image(), { onload: draw, src }));
  [viewport, pending] = [new Viewport(scene.size), null];
  viewport.open(address);
  for (const id of SWITCHES) if (address.has(id)) element(id).checked = address.get(id) === "true";
  for (const id of ["motion", "blend"]) if (address.has(id)) element(id).value = address.get(id);
  element("motion").value ||= "none";
  element("scene").selectedIndex = data.scenes.indexOf(scene);
  element("dark-caption").textContent = `Dark view, amplified ${scene.amplification}\u00d7`;
  refresh();
}

function remember() {
  const switches = Object.fromEntries(SWITCHES.map((id) => [id, element(id).checked]));
  const wanted = { scene: scene.name, ...viewport.address, ...switches, motion: element("motion").value, blend: element("blend").value };
  history.replaceState(null, "", `#${new URLSearchParams(wanted)}`);
}

function openScene({ name }) {
  history.replaceState(null, "", `#${new URLSearchParams({ scene: name })}`);
  openAddress();
}

// Notes that a file holds the scene's edit, which `align` may therefore be given.
function noteSaved(each) {
  each.saved = [...new Set([...each.saved, signature(each.edit)])];
  keep(each);
}

const listed = (scenes) => scenes.map((each) => each.name + (signature(each.edit) ? "" : " (no points)")).join(", ");

function save() {
  const chosen = data.scenes.filter(belongsInFile);
  if (!chosen.length) return say("Nothing to save yet. Add or delete points, or tick Inspected.");
  const href = URL.createObjectURL(new Blob([csvText(chosen)], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: fileName() }).click();
  chosen.forEach(noteSaved);
  mayLoseEdits = false;
  say(`Saved: ${listed(chosen)}.`);
}

async function load(file) {
  try {
    const edits = csvEdits(await file.text());
    for (const [each, edit] of edits) {
      advance(each, edit);
      noteSaved(each);
    }
    if (edits.has(scene)) commit();
    else openScene([...edits.keys()][0]);
    say(`Loaded: ${listed([...edits.keys()])}.`);
  } catch (error) {
    say(`${file.name} was not loaded: ${error.message}`);
  }
}

for (const each of data.scenes) {
  Object.assign(each, { edit: each.given, history: [], saved: [], base: signature(each.given), notice: "" });
  element("scene").add(new Option());
}
readDrafts(restoreDraft);
element("zoom").oninput = draw;
for (const id of ["motion", ...SWITCHES]) element(id).onchange = draw;
document.querySelectorAll("canvas").forEach(listen);
element("scene").onchange = (event) => openScene(data.scenes[event.target.selectedIndex]);
element("blend").oninput = () => {
  element("flicker").checked = false;
  drawComparison();
};
for (const id of ["inspected", "insist"]) element(id).onchange = (event) => change({ [id]: event.target.checked });
element("undo").onclick = () => {
  stepBack(scene);
  commit();
};
element("clear").onclick = () => change({ points: [] });
element("save").onclick = save;
element("copy").onclick = copyCommand;
element("load").onclick = () => element("file").click();
element("file").onchange = async ({ target }) => {
  if (target.files.length) await load(target.files[0]);
  // Or choosing the same file again would do nothing.
  target.value = "";
};
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  pending = null;
  refresh();
});
// A page that Back brings out of the browser's cache has missed the other tabs' events.
for (const type of ["storage", "pageshow"]) {
  addEventListener(type, () => {
    readDrafts();
    refresh();
  });
}
afterEachGesture(document, remember);
addEventListener("resize", draw);
addEventListener("hashchange", openAddress);
addEventListener("beforeunload", (event) => mayLoseEdits && event.preventDefault());
setInterval(() => {
  flickerOnDark = !flickerOnDark;
  if (element("flicker").checked) drawComparison();
}, FLICKER_MS);
openAddress();
