// The squares that the figures enlarge, and the `report` command that sets them. A square is [x, y, side] in
// pixels of the central view. Squares are held by the keys of --inset, and the first of a scene's `keys` is its own.
const saved = JSON.parse(element("saved").textContent);
const insetWords = (squares) => [...squares].flatMap(([key, own]) => own.map((square) => `${key === "*" ? "" : `${key}=`}${square}`));
const savedWords = insetWords(Object.entries(saved.insets));
const savedHash = shortHash(savedWords.join());
let insets = new Map(Object.entries(saved.insets));

const keyInEffect = () => state.scene.keys.find((key) => insets.has(key));
const squares = () => insets.get(keyInEffect()) ?? [];

// Squares in the address are dropped once a report has saved others than those that they grew from.
function insetAddress() {
  const words = insetWords(insets);
  return words.join() === savedWords.join() ? [] : [["after", savedHash], ...words.map((word) => ["inset", word])];
}

function readInsets(address) {
  const read = new Map();
  for (const word of address.getAll("inset")) {
    const [, key = "*", numbers] = word.match(/^(?:(.*)=)?(\d+,\d+,\d+)$/) ?? [];
    if (numbers) read.set(key, [...(read.get(key) ?? []), numbers.split(",").map(Number)]);
  }
  return read;
}

// Sets one of the scene's squares, in whole pixels and within the view.
function setSquare(index, [x, y, side]) {
  const [width, height] = state.viewport.size;
  side = clamp(Math.round(side), 1, Math.min(width, height));
  const square = [clamp(Math.round(x), 0, width - side), clamp(Math.round(y), 0, height - side), side];
  insets.set(state.scene.keys[0], squares().toSpliced(index, 1, square));
  draw();
}

function addSquare() {
  const { viewport } = state;
  const side = Math.min(...viewport.size) / Math.max(6, 3 * 2 ** viewport.zoom);
  // The first lies left of the wipe's line, and the second right of it.
  const [[x, y], index] = [viewport.centre(canvas), squares().length];
  setSquare(index, [x + (index ? 0.25 : -1.25) * side, y - side / 2, side]);
}

function removeSquare(index) {
  if (squares().length === 1) insets.delete(keyInEffect());
  else insets.set(state.scene.keys[0], squares().toSpliced(index, 1));
  draw();
}

function drawInsets() {
  const { viewport } = state;
  document.querySelectorAll(".square").forEach((outline, index) => {
    const [square, line] = [squares()[index], element(`inset-${index}`)];
    outline.hidden = line.hidden = !square;
    if (!square) return;
    const [x, y, side] = square;
    const [left, top] = viewport.toCanvas(canvas, [x - 0.5, y - 0.5]).map((value) => `${value / devicePixelRatio}px`);
    const width = `${(side * viewport.scale(canvas)) / devicePixelRatio}px`;
    Object.assign(outline.style, { left, top, width, height: width });
    line.querySelectorAll("input").forEach((input, axis) => (input.value = square[axis]));
  });
  element("add").disabled = squares().length >= document.querySelectorAll(".square").length;
  // A later --inset replaces all earlier ones, so the command has those of every scene.
  const words = insetWords(insets);
  const options = (words.length || !savedWords.length ? words : [""]).flatMap((word) => ["--inset", word]);
  element("command").textContent = commandText(["l3fbench", "report", saved.folder, ...options]);
}

function startInsets(address) {
  if (address.get("after") === savedHash) insets = readInsets(address);
  document.querySelectorAll(".square").forEach((outline, index) => {
    onDrag(outline, (press) => {
      const { viewport } = state;
      const [[x, y, side], start] = [squares()[index], viewport.placeOf(canvas, press)];
      const room = Math.min(viewport.size[0] - x, viewport.size[1] - y);
      return (event) => {
        const [right, down] = viewport.placeOf(canvas, event).map((value, axis) => value - start[axis]);
        if (press.target === outline) setSquare(index, [x + right, y + down, side]);
        else setSquare(index, [x, y, Math.min(side + (right + down) / 2, room)]);
      };
    });
    const line = element(`inset-${index}`);
    line.onchange = () => setSquare(index, [...line.querySelectorAll("input")].map((input) => Number(input.value)));
    line.querySelector("button").onclick = () => removeSquare(index);
  });
  element("add").onclick = addSquare;
  element("copy").onclick = copyCommand;
}
