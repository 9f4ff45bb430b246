"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const number = (value) => value.toLocaleString("en-US");

// Strings become text nodes, so nothing that a user wrote is ever read as HTML.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function meter(share) {
  const bar = element("i");
  bar.style.width = `${100 * share}%`;
  return element("div", "meter", bar);
}

// The reverse of `packed` in packing.py.
function unpack(text) {
  const letters = atob(text.slice(1));
  const bytes = new Uint8Array(letters.length).map((_, index) => letters.charCodeAt(index));
  return new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[text[0]](bytes.buffer);
}

// The last frame that is not after this step.
const frameAt = (step) => Math.max(0, data.frames.findLastIndex((frame) => frame.step <= step));

const player = {
  index: 0,
  last: data.frames.length - 1,
  timer: null,

  // A view has `draw(frame, wrong)`, and may have `move(by)` to take smaller steps of its own.
  start(view) {
    this.view = view;
    byId("scrub").max = this.last;
    byId("scrub").oninput = (event) => this.seek(event.target.valueAsNumber);
    byId("speed").onchange = () => this.timer && this.play();
    const tenth = Math.ceil(this.last / 10);
    const actions = {
      Home: (byId("first").onclick = () => this.seek(0)),
      End: (byId("last").onclick = () => this.seek(this.last)),
      ArrowLeft: (byId("back").onclick = () => this.step(-1)),
      ArrowRight: (byId("next").onclick = () => this.step(1)),
      " ": (byId("play").onclick = () => this.toggle()),
      PageUp: () => this.seek(this.index - tenth),
      PageDown: () => this.seek(this.index + tenth),
    };
    document.onkeydown = (event) => {
      const taken = event.altKey || event.ctrlKey || event.metaKey;
      const own = event.key === " " ? "button, summary, [type=checkbox]" : "#trip";
      if (taken || !actions[event.key] || event.target.matches(`select, ${own}`)) return;
      event.preventDefault();
      actions[event.key]();
    };
    // After a click, the space bar should play, and not press the same button again.
    document.onclick = (event) => event.detail && event.target.closest("button")?.blur();
    const follow = () => this.seek(frameAt(Number(/step=(\d+)/.exec(location.hash)?.[1] ?? 0)));
    window.onhashchange = follow;
    byId("mismatch")?.querySelector("a").addEventListener("click", () => this.seek(this.last));
    follow();
  },

  show(index) {
    this.index = Math.max(0, Math.min(index, this.last));
    const frame = data.frames[this.index];
    const wrong = data.mismatch !== null && this.index === this.last;
    const place = `Step ${number(frame.step)} of ${number(data.frames[this.last].step)}`;
    const verdict = frame.step === data.mismatch ? ": wrong" : ": a mismatch follows";
    byId("place").textContent = place + (wrong ? verdict : "");
    byId("player").classList.toggle("wrong", wrong);
    byId("scrub").value = this.index;
    this.view.draw(frame, wrong);
  },

  seek(index) {
    this.pause();
    this.show(index);
  },

  // Whether there was a step to take.
  move(by) {
    if (this.view.move?.(by)) return true;
    if (!data.frames[this.index + by]) return false;
    this.show(this.index + by);
    return true;
  },

  step(by) {
    this.pause();
    this.move(by);
  },

  toggle() {
    if (this.timer) return this.pause();
    if (!this.move(1)) this.show(0);
    this.play();
  },

  play() {
    clearInterval(this.timer);
    this.timer = setInterval(() => this.move(1) || this.pause(), 1000 / byId("speed").value);
    byId("play").textContent = "Pause";
  },

  pause() {
    clearInterval(this.timer);
    this.timer = null;
    byId("play").textContent = "Play";
  },
};
