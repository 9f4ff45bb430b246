const chips = (words) =>
  Array.from(unpack(words), (word) => element("span", data.words[word][1], data.words[word][0]));

function attributeRows(frame) {
  const holders = new Map();
  for (const fact of unpack(frame.attributes)) {
    const [holder, attribute, value] = data.facts[fact];
    if (!holders.has(holder)) holders.set(holder, element("div", "tokens"));
    const look = frame.changed.includes(fact) ? "changed" : "";
    holders.get(holder).append(element("span", look, `${attribute} = ${value}`));
  }
  return Array.from(holders, ([holder, values]) =>
    element("tr", "", element("td", "", holder), element("td", "", values)),
  );
}

function draw(frame, wrong) {
  const mark = wrong ? [element("span", "wrong", "the mismatch is here")] : [];
  byId("completion").replaceChildren(...chips(frame.completion), ...mark);
  byId("result").textContent = frame.result === null ? "" : `The result is ${frame.result}.`;

  const [stack, starts] = [chips(frame.stack), [0, ...frame.calls]];
  const frames = starts.map((start, n) => stack.slice(start, starts[n + 1]));
  const rows = frames.map((each) => element("div", "tokens", ...each));
  byId("stack").replaceChildren(...rows.reverse());
  byId("context").textContent = `newest first; ${number(frame.context)} tokens of context`;
  byId("attributes").replaceChildren(...attributeRows(frame));
}

byId("program").append(...chips(data.program));
player.start({ draw });
