// The real clients of AG-UI and the AI SDK, for tests/support/front_ends.py. A line of JSON in, a line of JSON out.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.argv[2]}/`);
const ai = require("ai");
const { HttpAgent } = require("@ag-ui/client");

/** A tab of a browser. It notes the events that it reads, and can lose its connection after any of them. */
class Tab {
  events = [];
  cutAfter = null;

  constructor({ url, thread, token }) {
    Object.assign(this, { url, thread, headers: token ? { authorization: `Bearer ${token}` } : {} });
  }

  fetch = async (url, init) => {
    const response = await fetch(url, init);
    if (!response.headers.get("content-type")?.includes("event-stream")) return response;
    const events = this.#read(response.body);
    return new Response(ReadableStream.from(events).pipeThrough(new TextEncoderStream()), response);
  };

  async *#read(body) {
    let rest = "";
    for await (const text of body.pipeThrough(new TextDecoderStream())) {
      const blocks = (rest + text).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        if (this.events.length === this.cutAfter) throw new TypeError("network error");
        if (block.startsWith("data: {")) this.events.push(JSON.parse(block.slice(6)));
        yield `${block}\n\n`;
      }
    }
  }
}

/** What `useChat` does, without React. */
class AiSdkTab extends Tab {
  chat = this.#newChat([]);

  #newChat(messages) {
    const state = {
      status: "ready",
      messages,
      snapshot: structuredClone.bind(globalThis),
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
    };
    return new ai.AbstractChat({
      id: this.thread,
      state,
      transport: new ai.DefaultChatTransport({ api: `${this.url}/ai-sdk`, headers: this.headers, fetch: this.fetch }),
      sendAutomaticallyWhen: (chat) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(chat),
    });
  }

  send({ text, files, tools }) {
    const declared = tools && Object.fromEntries(tools.map(({ name, ...tool }) => [name, tool]));
    return this.chat.sendMessage({ text, files }, { body: { tools: declared } });
  }

  async decide({ decisions }) {
    this.chat.clearError();
    for (const [id, decision] of Object.entries(decisions)) {
      if ("answer" in decision) await this.chat.addToolOutput({ toolCallId: id, output: decision.answer });
      else await this.chat.addToolApprovalResponse({ id, ...decision });
    }
    do await new Promise((resolve) => setTimeout(resolve, 2));
    while (["submitted", "streaming"].includes(this.chat.status));
  }

  async reload() {
    const response = await fetch(`${this.url}/ai-sdk/${encodeURIComponent(this.thread)}`, { headers: this.headers });
    const messages = await response.json();
    this.chat = this.#newChat(messages.length ? await ai.validateUIMessages({ messages }) : []);
    await this.chat.resumeStream();
  }

  reconnect() {
    return this.chat.resumeStream();
  }

  resume() {
    return this.chat.sendMessage(undefined, { body: { resume: true } });
  }

  regenerate() {
    return this.chat.regenerate();
  }

  get view() {
    const { messages, error } = this.chat;
    return { messages, error: error?.message, pending: messages.at(-1)?.metadata?.pending?.map(({ id }) => id) ?? [] };
  }
}

class AgUiTab extends Tab {
  agent = this.#newAgent();

  #newAgent() {
    return new HttpAgent({ url: `${this.url}/ag-ui`, threadId: this.thread, headers: this.headers, fetch: this.fetch });
  }

  async #run(parameters) {
    this.error = undefined;
    const subscriber = { onRunErrorEvent: ({ event }) => void (this.error = event.message) };
    await this.agent.runAgent(parameters, subscriber).catch((error) => (this.error = error.message));
  }

  send({ text, files = [], tools }) {
    const attached = files.map(({ url, mediaType, filename }) => ({
      type: mediaType.startsWith("image/") ? "image" : "document",
      source: { type: "data", value: url.split(",")[1], mimeType: mediaType },
      metadata: { filename },
    }));
    const content = files.length ? [...attached, { type: "text", text }] : text;
    this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
    return this.#run({ tools });
  }

  decide({ decisions }) {
    const resume = [];
    for (const [id, decision] of Object.entries(decisions)) {
      if (this.agent.pendingInterrupts.some((interrupt) => interrupt.id === id)) {
        resume.push({
          interruptId: id,
          status: "resolved",
          payload: "answer" in decision ? decision.answer : decision,
        });
      } else {
        this.agent.addMessage({ id: crypto.randomUUID(), role: "tool", toolCallId: id, content: decision.answer });
      }
    }
    return this.#run(resume.length ? { resume } : {});
  }

  reload() {
    this.agent = this.#newAgent();
    return this.#run({});
  }

  reconnect() {
    this.agent.pendingInterrupts = [];
    return this.#run({});
  }

  get view() {
    const { messages, state, pendingInterrupts } = this.agent;
    return { messages, state, error: this.error, pending: pendingInterrupts.map(({ id }) => id) };
  }
}

const tabs = new Map();
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {}; // The clients log each error that they also report.

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, action, cutAfter = null, ...given } = JSON.parse(line);
  if (!tabs.has(given.tab)) tabs.set(given.tab, new (given.protocol === "ag-ui" ? AgUiTab : AiSdkTab)(given));
  const tab = Object.assign(tabs.get(given.tab), { cutAfter, events: [] });
  const failure = await Promise.resolve(tab[action](given)).then(
    () => null,
    (error) => error.stack,
  );
  console.log(JSON.stringify({ id, failure, events: tab.events, warnings: warnings.splice(0), ...tab.view }));
});
