// The list of conversations. A server without users lists none, since each id is a secret. This browser then does.

class ThreadList {
  threads = [];
  #isInBrowser = false;

  /** Gives the agent's `name` and `description`. */
  async load() {
    const first = await getJson("threads");
    this.#isInBrowser = first.threads === null;
    const threads = first.threads ?? remembered.get("threads") ?? [];
    for (let page = first; page.next; threads.push(...page.threads)) {
      page = await getJson(`threads?after=${encodeURIComponent(page.next)}`);
    }
    const begunMeanwhile = this.threads.filter(({ id }) => !threads.some((thread) => thread.id === id));
    this.threads = [...begunMeanwhile, ...threads].sort((a, b) => b.time - a.time);
    if (this.#isInBrowser) remembered.set("threads", this.threads);
    return first;
  }

  /** Moves a conversation to the top. The title counts only if it is new. */
  touch(id, title) {
    this.#change(id, (known) => [{ id, title: known?.title ?? title.slice(0, 80), time: Date.now() / 1000 }]);
  }

  async delete(id) {
    await request("POST", `threads/${encodeURIComponent(id)}/stop`, { body: {} });
    await request("DELETE", `threads/${encodeURIComponent(id)}`);
    this.#change(id, () => []);
  }

  #change(id, replace) {
    const threads = this.#isInBrowser ? (remembered.get("threads") ?? []) : this.threads; // With those of other tabs.
    this.threads = [
      ...replace(threads.find((thread) => thread.id === id)),
      ...threads.filter((thread) => thread.id !== id),
    ];
    if (this.#isInBrowser) remembered.set("threads", this.threads);
  }

  views(openId, onDelete) {
    return this.threads.map(({ id, title }) => ({
      key: id,
      make: () =>
        el(
          "li",
          {},
          el("a", { href: `#${encodeURIComponent(id)}`, dir: "auto" }, title),
          iconButton("bin", `Delete ${title}`, () => onDelete(id, title)),
        ),
      update: (item) => (item.firstChild.ariaCurrent = id === openId ? "page" : null),
    }));
  }
}
