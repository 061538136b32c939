// The open conversation: its messages, and how they follow the server through streams and lost connections.

const LONGEST_PAUSE_MS = 5000;

class Conversation {
  messages = [];
  /** By the id of an answer, the work within its calls. The server streams it and does not store it. */
  activity = new Map();
  /** The cards for decisions. If the server turns a decision down, its card comes back with what was typed. */
  cards = new Map();
  /** The error of the last request, if it failed. */
  problem = null;
  isBusy = false;
  #closing = new AbortController();

  constructor(id, onChange) {
    this.id = id;
    this.onChange = onChange;
    this.path = encodeURIComponent(id);
  }

  /** Stops listening. A run goes on at the server. */
  close() {
    this.#closing.abort();
  }

  load() {
    return this.#whileBusy(() => this.#catchUp());
  }

  /** Gives whether the server has the message. */
  async send(parts) {
    const message = { id: randomId(), role: "user", parts };
    this.messages.push(message);
    if (await this.#post(message)) return this.messages.some(({ id }) => id === message.id);
    this.messages = this.messages.filter((other) => other !== message);
    this.onChange();
    return false;
  }

  /** `decision` holds the fields with which the AI SDK marks a call as approved, refused or answered. */
  decide({ type, toolCallId }, decision) {
    return this.#post({ id: this.messages.at(-1).id, role: "assistant", parts: [{ type, toolCallId, ...decision }] });
  }

  /** Goes on from the saved steps of a run that failed or was cut off. */
  resume() {
    return this.#post({ id: "resume", role: "assistant", parts: [] }, { resume: true });
  }

  async stop() {
    try {
      await request("POST", `threads/${this.path}/stop`, { body: {} });
    } catch (error) {
      this.#tell(error);
    }
  }

  #post(message, others) {
    return this.#whileBusy(async () => {
      const body = { id: this.id, messages: [message], ...others };
      const response = await request("POST", "ai-sdk", { body, signal: this.#closing.signal });
      try {
        await this.#follow(response, { isWhole: message.role === "user" });
      } catch {
        return this.#catchUp();
      }
      // Another tab may have decided first, or a new message may have ended calls that waited.
      const hasOpenCalls = ({ parts, metadata }) => metadata?.pending?.length || parts.some(isOpenCall);
      const isStale = message.role === "assistant" || this.messages.slice(0, -1).some(hasOpenCalls);
      if (isStale && this.messages.at(-1).metadata.isSaved) await this.#catchUp();
    });
  }

  async #whileBusy(work) {
    this.isBusy = true;
    this.#tell(null);
    try {
      await work();
      return true;
    } catch (error) {
      this.problem = error;
      return this.#closing.signal.aborted;
    } finally {
      this.isBusy = false;
      this.onChange();
    }
  }

  #tell(problem) {
    this.problem = problem;
    this.onChange();
  }

  /** Reads what is stored, and follows the answer in progress. It tries again for as long as the server is away. */
  async #catchUp() {
    const { signal } = this.#closing;
    for (let pause = 250; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      try {
        this.messages = await getJson(`ai-sdk/${this.path}`, signal);
        this.#tell(null);
        const last = this.messages.at(-1);
        if (!(last?.role === "user" || last?.metadata.status === "running")) return;
        const response = await request("GET", `ai-sdk/${this.path}/stream`, { signal });
        if (response.status !== 204) return await this.#follow(response, { isWhole: true });
        this.messages = await getJson(`ai-sdk/${this.path}`, signal); // The run may have ended meanwhile.
        return;
      } catch (error) {
        if (signal.aborted || (error instanceof Refusal && ![502, 503, 504].includes(error.status))) throw error;
        this.#tell(Object.assign(error, { isRetried: true }));
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    }
  }

  async #follow(response, { isWhole }) {
    let answer;
    for await (const chunk of chunksIn(response)) {
      if (chunk.type === "start") {
        answer = this.messages.find(({ id }) => id === chunk.messageId);
        if (!answer) this.messages.push((answer = { id: chunk.messageId, role: "assistant", parts: [] }));
        if (isWhole) answer.parts = [];
        if (isWhole || !this.activity.has(answer.id)) this.activity.set(answer.id, new Map());
      }
      if (chunk.type === "data-activity") addActivity(this.activity.get(answer.id), chunk.data);
      else addChunk(answer, chunk);
      this.onChange();
    }
  }
}

const isOpenCall = (part) => part.toolCallId && !part.state.startsWith("output-");

function addChunk(answer, { type, messageMetadata, ...chunk }) {
  const { parts } = answer;
  if (messageMetadata) answer.metadata = { ...answer.metadata, error: null, ...messageMetadata };
  if (type === "text-start" || type === "reasoning-start") parts.push({ type: type.replace("-start", ""), text: "" });
  else if (type.endsWith("-delta")) parts.findLast((part) => `${part.type}-delta` === type).text += chunk.delta;
  else if (type === "file" || type.startsWith("source-")) parts.push({ type, ...chunk });
  else if (type.startsWith("tool-")) {
    let call = parts.find((part) => part.toolCallId === (chunk.toolCallId ?? chunk.approvalId));
    if (!call) parts.push((call = { type: `tool-${chunk.toolName}` }));
    const state = type.replace("tool-", "").replace("request", "requested").replace("response", "responded");
    Object.assign(call, type === "tool-approval-response" ? { approval: chunk } : chunk, { state });
  }
}

/** Adds to a tree of `{agent, items, inner}`, in which `inner` maps each call's id to the work within that call. */
function addActivity(tree, { path, callIds, ...item }) {
  let work = { inner: tree };
  for (const id of callIds.length ? callIds : [""]) {
    if (!work.inner.has(id)) work.inner.set(id, { items: [], inner: new Map() });
    work = work.inner.get(id);
  }
  if (item.kind === "progress") return void (work.progress = item.text);
  work.agent ??= path.at(-1);
  const last = work.items.at(-1);
  if (item.kind === "result") Object.assign(work.items.find(({ id }) => id === item.id) ?? {}, { result: item });
  else if (item.kind !== "call" && last?.kind === item.kind) last.text += item.text;
  else work.items.push(item);
}
