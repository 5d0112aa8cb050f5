// The user's points: as a CSV file, and as drafts that the browser keeps.
// A point is [dark x, dark y, reference x, reference y, its number]. An edit is { points, inspected, insist }.
// A scene has the edit that `align` was `given` when it wrote this page, and a draft that all tabs share: the current
// `edit`, the `history` for Undo, and the signatures of the edits that were `saved` and of the last given one, `base`.
const data = JSON.parse(element("data").textContent);

const isInside = (scene, [x, y]) => x >= -0.5 && y >= -0.5 && x <= scene.size[1] - 0.5 && y <= scene.size[0] - 0.5;

// Only inspected points count, so that automatic matches are not recorded as manual.
const pointRows = ({ points, inspected, insist }) =>
  inspected ? points.map((point) => [...point.slice(0, 4).map((value) => Number(value.toFixed(3))), insist ? "yes" : ""]) : [];
// Equal for edits that mean the same to `align`.
const signature = (edit) => pointRows(edit).join(";");

// An apostrophe keeps a spreadsheet from running a name as a formula.
const quoted = (text) => `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

// A scene that has or may have had points is always written: a row without coordinates withdraws them.
const belongsInFile = (scene) => scene.edit.inspected || scene.base !== "" || scene.saved.length > 0;

function csvText(scenes) {
  const lines = scenes.flatMap((scene) => {
    const rows = pointRows(scene.edit);
    return (rows.length ? rows : [Array(5).fill("")]).map((row) => [quoted(data.dataset), quoted(scene.name), ...row, scene.key]);
  });
  return [["\ufeffdataset", "scene", ...data.coordinates, "insist", "content_key"], ...lines, ""].join("\n");
}

// The rows below the header, each as an object with its `line` and its cells by column name.
function csvRows(text) {
  const lines = text.split(/\r\n?|\n/);
  const first = lines.findIndex((line) => /dark[_ ]x/i.test(line));
  const separator = lines[first]?.match(/[,;\t]/)?.[0] ?? ",";
  const cellPattern = new RegExp(` *(?:"((?:[^"]|"")*)" *|([^${separator}\n]*))(${separator}|\n)`, "g");
  const records = [[]];
  for (const [, inQuotes, plain, end] of `${lines.slice(first).join("\n")}\n`.matchAll(cellPattern)) {
    records.at(-1).push((inQuotes?.replaceAll('""', '"') ?? plain).trim());
    if (end === "\n") records.push([]);
  }
  const header = records[0].map((name) => name.toLowerCase().replaceAll(" ", "_"));
  const absent = ["scene", ...data.coordinates].filter((name) => !header.includes(name));
  if (absent.length) throw new Error(`it lacks the columns ${absent.join(", ")}.`);
  return records.flatMap((cells, index) => {
    const line = first + index + 1;
    if (!cells.join("") || cells.join() === records[0].join()) return [];
    if (cells.slice(header.length).join("")) throw new Error(`line ${line} has more cells than the header.`);
    return { ...Object.fromEntries(header.map((name, column) => [name, cells[column] ?? ""])), line };
  });
}

// Spreadsheets drop the zeros of 007, and `quoted` adds an apostrophe.
function isSpellingOf(text, name) {
  [text, name] = [text.normalize(), name.trim().normalize()];
  return [name, `'${name}`].includes(text) || (/^\d+,\d+$/.test(`${text},${name}`) && BigInt(text) === BigInt(name));
}

function sceneOfRow(row) {
  if (row.dataset && !isSpellingOf(row.dataset, data.dataset)) throw new Error(`line ${row.line} is for the dataset '${row.dataset}'.`);
  const exact = data.scenes.filter(({ name }) => name === row.scene);
  const [scene, another] = exact.length ? exact : data.scenes.filter(({ name }) => isSpellingOf(row.scene, name));
  if (!scene || another) throw new Error(`line ${row.line} names the scene '${row.scene}', which this page lacks.`);
  if (row.content_key && row.content_key !== scene.key) throw new Error(`line ${row.line} was picked on other files or view axes.`);
  return scene;
}

// A map from each scene that the file names to its edit. Throws an error that names the first faulty line.
function csvEdits(text) {
  const edits = new Map();
  for (const row of csvRows(text)) {
    const [scene, answer] = [sceneOfRow(row), (row.insist ?? "").toLowerCase()];
    if (![...data.yes, ...data.no].includes(answer)) throw new Error(`in line ${row.line}, insist must be yes, no or empty.`);
    if (!edits.has(scene)) edits.set(scene, { points: [], inspected: true, insist: false });
    const [edit, cells] = [edits.get(scene), data.coordinates.map((name) => row[name])];
    if (!cells.join("")) continue;
    const point = cells.map((cell) => (cell ? Number(cell.replace(",", ".")) : NaN));
    if (!isInside(scene, point) || !isInside(scene, point.slice(2))) throw new Error(`line ${row.line} needs four numbers within the view.`);
    edit.points.push([...point, edit.points.length + 1]);
    edit.insist ||= data.yes.includes(answer);
  }
  if (!edits.size) throw new Error("it has no points.");
  return edits;
}

// Local pages may all share one storage. The scene's key keeps a draft from being laid over other images.
const draftName = (scene) => JSON.stringify(["l3fbench points", location.pathname, scene.name, scene.key]);

// Replaces a scene's edit. The step back holds only the points that differ, so that a long history fits the storage.
function advance(scene, edit) {
  const lacking = (ours, theirs) => {
    const known = new Set(theirs.points.map(String));
    return ours.points.filter((point) => !known.has(String(point)));
  };
  scene.history.push({ ...scene.edit, points: lacking(scene.edit, edit), added: lacking(edit, scene.edit).map((point) => point[4]) });
  Object.assign(scene, { edit, notice: "" });
}

function stepBack(scene) {
  const { points, added, inspected, insist } = scene.history.pop();
  const kept = scene.edit.points.filter((point) => !added.includes(point[4]));
  Object.assign(scene, { edit: { points: [...kept, ...points].sort((a, b) => a[4] - b[4]), inspected, insist }, notice: "" });
}

function storeDraft(scene) {
  const { edit, history, saved, base, notice } = scene;
  const text = JSON.stringify({ edit, history, saved, base, notice });
  localStorage.setItem(draftName(scene), text);
  scene.stored = text;
}

// Takes over the stored draft, if another tab or an earlier visit has changed it.
function readDraft(scene) {
  const text = localStorage.getItem(draftName(scene));
  if (text && text !== scene.stored) Object.assign(scene, JSON.parse(text), { stored: text });
}

// A draft continues if it grew from what `align` now has. If `align` got other points since, those are shown,
// and unsaved work is left one Undo away.
function restoreDraft(scene) {
  readDraft(scene);
  const [given, drafted] = [signature(scene.given), signature(scene.edit)];
  if (given === scene.base) return;
  const continues = given !== drafted && scene.saved.includes(given);
  if (!continues && (given === drafted || scene.saved.includes(drafted) || drafted === scene.base)) {
    Object.assign(scene, { edit: scene.given, history: [], saved: [], notice: "" });
  } else if (!continues) {
    advance(scene, scene.given);
    Object.assign(scene, { saved: [], notice: "align was given other points since your last edits here. Undo brings yours back." });
  }
  scene.base = given;
  storeDraft(scene);
}
