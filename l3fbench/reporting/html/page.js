// What both pages use: elements, the address that holds their state, and commands to copy.
const element = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const WHEEL_REST_MS = 150;

const currentAddress = () => new URLSearchParams(location.hash.slice(1));

function numberIn(address, name, otherwise) {
  const value = parseFloat(address.get(name));
  return Number.isFinite(value) ? value : otherwise;
}

// Browsers limit how often the address may change, so it is written when a gesture ends, not while it lasts.
function afterEachGesture(target, remember) {
  for (const type of ["change", "click", "keyup", "pointerup"]) target.addEventListener(type, remember);
  let timer;
  target.addEventListener("wheel", () => {
    clearTimeout(timer);
    timer = setTimeout(remember, WHEEL_REST_MS);
  }, { capture: true, passive: true });
}

// Six or seven letters that tell one text from another.
const shortHash = (text) => [...text].reduce((hash, letter) => (Math.imul(hash, 31) + letter.codePointAt(0)) >>> 0, 1e9).toString(36);

// A word as a POSIX shell takes it literally.
const shellWord = (word) => (/^[\w./][\w@%+=:,./-]*$|^--[a-z]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

// Where the reader's copy of the page lies. On Windows, an address has a slash before the drive.
const pageFolder = () => decodeURIComponent(new URL(".", location.href).pathname).replace(/^\/(?=[A-Za-z]:)/, "");

// A page names no folder outside the workspace. REPORT_FOLDER stands for its own, which a file's address gives.
function commandText(words) {
  const isFile = location.protocol === "file:";
  return words.map((word) => shellWord(isFile && word === "REPORT_FOLDER" ? pageFolder() : word)).join(" ");
}

function copyCommand() {
  getSelection().selectAllChildren(element("command"));
  // Unlike navigator.clipboard, this also works on a page that is served by plain HTTP.
  document.execCommand("copy");
}
