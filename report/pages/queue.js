// The user's machine: its tape now, and its tape through time.

const PIXELS = 1024;
const THINNEST_HEAD = 160;
const CELLS_BESIDE_HEAD = 20;
const SYMBOLS_LISTED = 12;
const HEAD = [240, 128, 32, 255];
const COLORS = [
  [58, 123, 224], [132, 196, 168], [150, 110, 220], [214, 112, 180],
  [196, 160, 0], [70, 180, 210], [130, 138, 150], [40, 140, 90],
];
const color = (symbol) => [...COLORS[(symbol - 1) % COLORS.length], 255];
const steps = data.frames.at(-1).step + 1;

function paint(mark, symbol) {
  if (symbol) mark.style.setProperty("--color", `rgb(${color(symbol).slice(0, 3)})`);
  return mark;
}

function drawHistory() {
  const tapes = data.frames.map((frame) => unpack(frame.tape));
  const ends = data.frames.flatMap(({ left, head }, n) => [left, head, left + tapes[n].length - 1]);
  const left = Math.min(...ends) - 1;
  const cells = Math.max(...ends) + 2 - left;
  const picture = new ImageData(Math.min(cells, PIXELS), Math.min(steps, PIXELS));
  const { width, height } = picture;
  const colors = data.symbols.map((_, symbol) => symbol && color(symbol));
  for (let y = 0; y < height; y++) {
    const index = frameAt(Math.ceil(((y + 1) * steps) / height) - 1);
    const frame = data.frames[index];
    for (let x = 0; x < width; x++) {
      const symbol = tapes[index][left + Math.floor((x * cells) / width) - frame.left];
      if (symbol) picture.data.set(colors[symbol], 4 * (y * width + x));
    }
    const head = Math.floor(((frame.head - left) * width) / cells);
    for (let x = head; x < Math.min(width, head + width / THINNEST_HEAD); x++) {
      picture.data.set(HEAD, 4 * (y * width + x));
    }
  }
  const canvas = Object.assign(document.querySelector("canvas"), { width, height });
  if (width > canvas.clientWidth) canvas.style.imageRendering = "auto";
  canvas.getContext("2d").putImageData(picture, 0, 0);
  byId("history").onclick = (event) => {
    const box = canvas.getBoundingClientRect();
    player.seek(frameAt(((event.clientY - box.top) / box.height) * steps));
  };
  const listed = data.symbols.slice(1, SYMBOLS_LISTED);
  byId("symbols").append(
    ...listed.map((name, index) => paint(swatch("", name), index + 1)),
    swatch("head", "head"),
  );
}

// The trip on which the network goes wrong, if the page holds it.
const wrongTrip = (frame) =>
  Math.max(0, frame.tour.findIndex(([, all]) => all.some((each) => data.windows[each][3])));

function draw(frame, wrong) {
  const tape = unpack(frame.tape);
  const cells = Array.from({ length: 2 * CELLS_BESIDE_HEAD + 1 }, (_, index) => {
    const symbol = tape[frame.head - frame.left + index - CELLS_BESIDE_HEAD] ?? 0;
    const look = `${symbol ? "" : "blank"} ${index === CELLS_BESIDE_HEAD ? "here" : ""}`;
    return paint(element("span", look, data.symbols[symbol]), symbol);
  });
  byId("tape").replaceChildren(...cells);
  byId("state").textContent = frame.state;
  byId("passes").textContent = `after ${number(frame.passes)} passes`;
  byId("future").style.top = `${(100 * (frame.step + 1)) / steps}%`;
  drawTrip(frame, wrong ? wrongTrip(frame) : 0);
}

function move(by) {
  const [frame, trip] = [data.frames[player.index], byId("trip").valueAsNumber + by];
  if (!byId("by-trip").checked || !frame.tour[trip]) return false;
  drawTrip(frame, trip);
  return true;
}

byId("trip").oninput = (event) => {
  player.pause();
  drawTrip(data.frames[player.index], event.target.valueAsNumber);
};
drawHistory();
player.start({ draw, move });
