// The ring, and the windows that one trip round it meets at the head.

const ARCS = 720;
const KINDS = { entry: "entry", near: "jump", far_left: "far jump", post: "post", wall: "wall" };

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(byId("ring").namespaceURI, tag);
  for (const [name, each] of Object.entries(attributes)) made.setAttribute(name, each);
  made.textContent = text;
  return made;
}

function point(turn, radius) {
  const angle = 2 * Math.PI * turn;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((each) => each.toFixed(2));
}

function dot(className, turn, radius, r) {
  const [cx, cy] = point(turn, radius);
  return shape("circle", { class: className, cx, cy, r });
}

function swatch(className, text) {
  return element("span", "", element("i", className), text);
}

function drawRing(ring, head, captions) {
  const arcs = Math.min(ring.length, ARCS);
  const gap = arcs < ARCS / 3 ? 0.14 : -0.3;
  const paths = {};
  for (let arc = 0; arc < arcs; arc++) {
    const kind = data.tokens[ring[Math.floor((arc * ring.length) / arcs)]][1];
    const [from, to] = [point(arc / arcs, 92), point((arc + 1 - gap) / arcs, 92)];
    paths[kind] = `${paths[kind] ?? ""}M${from}A92 92 0 0 1 ${to}`;
  }
  const turn = (place) => (place + 0.5 - gap / 2) / ring.length;
  const marks = ring.flatMap((token, place) =>
    data.tokens[token][2] ? [dot("marked", turn(place), 76, 2.5)] : [],
  );
  byId("ring").replaceChildren(
    ...Object.entries(paths).map(([kind, d]) => shape("path", { class: kind, d })),
    ...marks,
    dot("head", turn(head), 111, 6),
    ...captions.map((caption, line) => shape("text", { y: 16 * line - 8 }, caption)),
  );
}

// A narrow box breaks a name after its colon.
const broken = (name) => name.split(/(?<=:)/).flatMap((part) => [part, element("wbr")]);

function windowRow(index) {
  const [tokens, answer, margin, right] = data.windows[index];
  const names = tokens.map((token) => data.tokens[token][0]);
  const look = right !== null ? "bad" : answer === names[1] ? "answer" : "changed";
  return element(
    "div",
    "window",
    ...names.map((name, place) => element("span", place === 1 ? "middle" : "", ...broken(name))),
    element("b", "", "→"),
    element("span", look, ...broken(right !== null ? `${answer}, not ${right}` : answer)),
    element("small", "", `margin ${number(margin)}`),
  );
}

function drawTrip(frame, trip) {
  const ring = Array.from(unpack(frame.ring));
  for (const [, , start, removed, added] of frame.tour.slice(0, trip)) {
    ring.splice(start, removed, ...added);
  }
  const [head, windows] = frame.tour[trip];
  const place = `Trip ${number(trip + 1)} of ${number(frame.tour.length)}${frame.cut ? "+" : ""}`;
  const cut = frame.cut ? "later trips are left out" : "";
  drawRing(ring, head, [place, `${number(ring.length)} tokens`, cut]);
  byId("windows").replaceChildren(...windows.map(windowRow));
  byId("trip").max = frame.tour.length - 1;
  byId("trip").value = trip;
}

const kinds = new Set(data.tokens.map(([, kind]) => kind.replace("right", "left")));
byId("kinds").append(
  ...Object.keys(KINDS).flatMap((kind) => (kinds.has(kind) ? [swatch(kind, KINDS[kind])] : [])),
  swatch("tape", "tape"),
  ...(data.tokens.some(([, , marked]) => marked) ? [swatch("marked", "mark")] : []),
  swatch("head", "head"),
);
