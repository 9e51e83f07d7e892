// The view's only packages. The build bundles this file, and serves the others as they are.

export { default as highlighter } from "highlight.js/lib/common";
export { default as MarkdownIt } from "markdown-it";
