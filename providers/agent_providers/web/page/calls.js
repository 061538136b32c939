// A tool call: a fold with its arguments and result, the work within it, and the card on which a person decides.

const nameOf = (part) => part.type.replace("tool-", "");

function callView(part, { work, pending, isRunning, decide }) {
  const key = `call ${part.toolCallId}`;
  if (pending && !["approval-responded", "output-available", "output-denied", "output-error"].includes(part.state)) {
    const update = (card) => (card.querySelector("fieldset").disabled = isRunning);
    return { key: `${key} waits`, make: () => decisionCard(part, pending, decide), update };
  }
  if (nameOf(part).startsWith("transfer_to_") && part.state === "output-available") {
    const member = nameOf(part).replace("transfer_to_", "");
    return { key: `${key} done`, make: () => el("p.hand-off", {}, icon("arrow"), `Handed over to ${member}`) };
  }
  const hasResult = part.toolMetadata !== undefined; // A call that waits for one within it has only a stand-in.
  const isRefused = part.state === "output-denied";
  const open = isRunning ? "running" : part.state === "output-available" ? "waiting" : "stopped";
  const status = isRefused ? "refused" : !hasResult ? open : part.state === "output-error" ? "failed" : "done";
  const result = isRefused ? part.approval?.reason : hasResult ? (part.errorText ?? part.output) : undefined;
  return foldView(key, { name: nameOf(part), input: part.input, status, result, ...part.toolMetadata }, work, isRunning);
}

function foldView(key, { name, input, status, result, seconds }, work, isRunning) {
  const make = () => el("div.call", {}, el("details", {}, el("summary"), el("div.inside")), el("div.work"));
  const update = ({ firstChild: { children: [summary, inside] }, lastChild: within }) => {
    const time = seconds == null ? "" : seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
    const state = status === "done" ? time : status === "running" ? (work?.progress ?? "") : `${inWords(status)} ${time}`;
    const parts = [el(`span.status.${status}`, { role: "img", ariaLabel: status }), el("code", {}, name), el("small", {}, state)];
    show(summary, parts.map((part, index) => ({ key: `${index} ${status} ${part.textContent}`, make: () => part })));
    show(inside, [
      { key: "arguments", make: () => valueBlock("Arguments", input) },
      result !== undefined && { key: status, make: () => valueBlock(status === "refused" ? "Reason" : "Result", result) },
    ]);
    show(within, work ? workViews(work, status === "running" && isRunning) : []);
  };
  return { key, make, update };
}

const valueBlock = (title, value) => el("section", {}, el("h3", {}, title), el("pre", { tabIndex: 0 }, asText(value)));

/** What an agent, or code, does within a call. */
function workViews({ items, inner }, isRunning) {
  const views = items.map((item, index) => {
    if (item.kind === "text") return markdownView(index, item.text);
    if (item.kind === "reasoning") return reasoningView(index, item.text);
    const status = item.result ? (item.result.isError ? "failed" : "done") : isRunning ? "running" : "waiting";
    const call = { name: item.name, input: item.arguments, status, result: item.result?.text };
    return foldView(index, call, inner.get(item.id), isRunning);
  });
  const others = [...inner].filter(([id]) => !items.some((item) => item.id === id));
  return [...views, ...others.map(([id, work]) => stepView(id, work, isRunning))];
}

/** Work that belongs to no tool call, such as an agent that a workflow runs. */
function stepView(id, work, isRunning) {
  const update = ({ children: [title, within] }) => {
    title.textContent = [work.agent, isRunning && work.progress].filter(Boolean).join(": ");
    show(within, workViews(work, isRunning));
  };
  return { key: `step ${id}`, make: () => el("div.step", {}, el("small"), el("div.work")), update };
}

function decisionCard(part, pending, decide) {
  const [body, mistake] = [el("fieldset"), el("p.mistake", { role: "alert" })];
  const question = pending.isQuestion && typeof part.input?.question === "string" && part.input.question;
  const title = pending.isQuestion ? "Your answer is needed" : "Your approval is needed";
  const heading = el("h3", {}, title, nameOf(part) !== "ask" && el("code", {}, nameOf(part)));
  const card = el("form.decision", { ariaLabel: title, tabIndex: -1 }, heading, body, mistake);

  /** Each screen of the card has its content, the decision that its main button sends, and other buttons. */
  const screen = (content, label, decision, ...others) => {
    body.replaceChildren(...content, el("div.buttons", {}, el("button.primary", {}, label), others));
    mistake.textContent = "";
    card.onsubmit = (event) => {
      event.preventDefault();
      try {
        mistake.textContent = "";
        decide(part, decision());
      } catch (error) {
        mistake.textContent = error.message;
      }
    };
    if (card.isConnected) body.querySelector("input, select, textarea, button").focus();
  };
  const approval = (fields) => ({ state: "approval-responded", approval: { id: part.toolCallId, ...fields } });
  const shown = () => {
    const { question: _, ...others } = part.input;
    const details = argumentList(question ? others : part.input);
    return question ? [markdownView("", question).make(), details] : [details];
  };
  const back = () => button(".quiet", "Back", begin);
  const refuse = () => {
    const reason = el("input");
    const decision = () =>
      pending.isQuestion ? { state: "output-error", errorText: reason.value } : approval({ approved: false, reason: reason.value });
    screen([...shown(), labelled(reason, {}, { label: "Reason", isRequired: false }).element], "Refuse", decision, back());
  };
  const edit = () => {
    const form = formFor(pending.schema ?? {}, part.input, "Arguments");
    screen([form.element], "Approve with changes", () => approval({ approved: true, editedArgs: form.read() }), back());
  };
  const begin = () => {
    const refusal = button("", "Refuse…", refuse);
    if (!pending.isQuestion) return screen(shown(), "Approve", () => approval({ approved: true }), button("", "Edit…", edit), refusal);
    const form = formFor(pending.schema ?? {}, undefined, "Your answer");
    screen([...shown(), form.element], "Answer", () => ({ state: "output-available", output: form.read() ?? null }), refusal);
  };
  begin();
  return card;
}

/** All of the arguments, however long: they are what the person agrees to. */
function argumentList(input) {
  const row = ([name, value]) => [
    el("dt", { title: name }, inWords(asText(name))),
    el("dd", {}, isObject(value) && Object.keys(value).length ? argumentList(value) : asText(value)),
  ];
  return el("dl", {}, Object.entries(input).flatMap(row));
}
