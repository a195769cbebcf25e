// Turns what a command has printed into what a terminal would show of it.

const ESCAPE = "\\x1b";
const SEQUENCE = new RegExp(
  [
    // A title or a link, up to its terminator.
    `${ESCAPE}[\\]PX^_][^\\x07${ESCAPE}\\n]*(?:\\x07|${ESCAPE}\\\\)?`,
    // Colours and movements, short of the erasing that `screenLine` does. Live output may end within one.
    `${ESCAPE}\\[(?![0-2]?K)[0-?]*[ -/]*(?:[@-~]|$)`,
    // Character sets, as in `ESC ( B`.
    `${ESCAPE}(?!\\[)[ -/]*[0-~]?`,
    "[\\x00-\\x07\\x0b\\x0c\\x0e-\\x1a\\x1c-\\x1f\\x7f]",
  ].join("|"),
  "g",
);
const MOVEMENT = new RegExp(`(\\r|\\x08|${ESCAPE}\\[[0-2]?K)`);

/** @param {string} output */
export const onScreen = (output) => output.replace(SEQUENCE, "").split("\n").map(screenLine).join("\n");

/** @param {string} line A progress bar goes back and writes over itself. */
function screenLine(line) {
  if (!MOVEMENT.test(line)) return line;
  /** @type {string[]} */
  const cells = [];
  let column = 0;
  for (const part of line.split(MOVEMENT)) {
    if (part === "\r") column = 0;
    else if (part === "\b") column = Math.max(0, column - 1);
    else if (!MOVEMENT.test(part)) for (const character of part) cells[column++] = character;
    else {
      if (!part.endsWith("1K")) cells.length = column;
      if (/[12]K$/.test(part)) cells.fill(" ", 0, column);
    }
  }
  return cells.join("").trimEnd();
}
