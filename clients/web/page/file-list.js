import { button, element } from "../chat/dom.js";
import { count } from "../chat/words.js";
import { arrange } from "./arrange.js";
import { filesAtOnce, filesOpened } from "./diff-view.js";

/** The files of a diff, a page at a time. One that has not changed is not drawn again. */
export class FileList {
  node = element("div", "stack files");
  /**
   * By path, with what each was drawn from.
   * @type {Map<string, { source: string, node: HTMLDetailsElement }>}
   */
  #drawn = new Map();
  #mostFiles = filesAtOnce;

  /** @param {Node[]} notes Shown in place of the files. */
  clear(...notes) {
    this.#mostFiles = filesAtOnce;
    this.#drawn.clear();
    this.node.replaceChildren(...notes);
  }

  /**
   * @template Parts
   * @param {[string, Parts][]} files
   * @param {(path: string, parts: Parts, open: boolean) => HTMLDetailsElement} render
   * @param {Node[]} notes Shown below them.
   */
  show(files, render, notes) {
    const focused = this.node.contains(document.activeElement) ? document.activeElement : null;
    const focusedPath = [...this.#drawn].find(([, { node }]) => node.contains(focused))?.[0];
    const before = this.#drawn;
    this.#drawn = new Map(
      files.slice(0, this.#mostFiles).map(([path, parts], index) => {
        const [old, source] = [before.get(path), JSON.stringify(parts)];
        if (old?.source === source) return [path, old];
        return [path, { source, node: render(path, parts, old?.node.open ?? index < filesOpened) }];
      }),
    );
    arrange(
      this.node,
      [...this.#drawn.values()].map(({ node }) => node),
    );
    const showMore = () => {
      this.#mostFiles += filesAtOnce;
      this.show(files, render, notes);
    };
    const more = files.length - this.#drawn.size;
    if (more > 0) this.node.append(button("link", showMore, `${count(more, "more file")}…`));
    this.node.append(...notes);
    if (focused && !focused.isConnected) this.#refocus(focused, focusedPath);
  }

  /** @param {string} path */
  reveal(path) {
    const node = this.#drawn.get(path)?.node;
    if (!node) return;
    node.open = true;
    node.scrollIntoView();
    node.querySelector("summary")?.focus();
  }

  /**
   * Gives the focus to the same hunk's new button, or else to its file, or else to the first file.
   * @param {Element} gone
   * @param {string} [path]
   */
  #refocus(gone, path = "") {
    const file = this.#drawn.get(path)?.node ?? this.node;
    const hunk = gone.closest(".part")?.getAttribute("data-hunk");
    const successor = hunk && file.querySelector(`[data-hunk="${CSS.escape(hunk)}"] button`);
    const next = successor || file.querySelector("summary");
    if (next instanceof HTMLElement) next.focus({ preventScroll: true });
  }
}
