#include "server/media/markdown.hpp"

#include <fmt/format.h>
#include <gumbo.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <functional>
#include <map>
#include <set>
#include <span>

#include "base/dynamic_library.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/url.hpp"
#include "server/http/links.hpp"
#include "server/media/markdown_writer.hpp"

namespace lockstep::media {
namespace {

/// Browsers stop nesting at about this depth too.
constexpr int deepestElement = 512;

struct Gumbo : DynamicLibrary {
  Gumbo()
      : DynamicLibrary({"libgumbo.so.1", "libgumbo.so.2", "libgumbo.so.3", "libgumbo.dylib"},
                       "libgumbo1") {}

  LOCKSTEP_LIBRARY_FUNCTION(parse, gumbo_parse_with_options);
  LOCKSTEP_LIBRARY_FUNCTION(release, gumbo_destroy_output);
  LOCKSTEP_LIBRARY_FUNCTION(attribute, gumbo_get_attribute);
  LOCKSTEP_LIBRARY_FUNCTION(defaults, kGumboDefaultOptions);
};

using Node = const GumboNode*;

bool isText(Node node) {
  return node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE ||
         node->type == GUMBO_NODE_CDATA;
}

GumboTag tagOf(Node node) {
  return node->type == GUMBO_NODE_ELEMENT ? node->v.element.tag : GUMBO_TAG_LAST;
}

std::vector<Node> childrenOf(Node node) {
  if (node->type != GUMBO_NODE_ELEMENT) return {};
  std::vector<Node> children;
  children.reserve(node->v.element.children.length);
  for (void* child : std::span(node->v.element.children.data, node->v.element.children.length))
    children.push_back(static_cast<Node>(child));
  return children;
}

std::optional<std::string> attributeOf(Node node, const char* name) {
  if (node->type != GUMBO_NODE_ELEMENT) return std::nullopt;
  const GumboAttribute* found = loaded<Gumbo>().attribute(&node->v.element.attributes, name);
  return found != nullptr ? std::optional<std::string>(found->value) : std::nullopt;
}

bool isLeftOut(Node node) {
  const std::string role = attributeOf(node, "role").value_or("");
  // A reader gets to these with a click or a search.
  if (role == "tab" || role == "tabpanel" || attributeOf(node, "hidden") == "until-found") {
    return false;
  }
  switch (tagOf(node)) {
    case GUMBO_TAG_SCRIPT:
    case GUMBO_TAG_STYLE:
    case GUMBO_TAG_NOSCRIPT:
    case GUMBO_TAG_IFRAME:
    case GUMBO_TAG_SVG:
    case GUMBO_TAG_NAV:
    case GUMBO_TAG_BUTTON:
    case GUMBO_TAG_SELECT: return true;
    default:
      return attributeOf(node, "hidden") || attributeOf(node, "aria-hidden") == "true" ||
             role == "navigation";
  }
}

/// The outermost nodes below `top` that are wanted and not left out, in order.
std::vector<Node> findBelow(Node top, const std::function<bool(Node)>& wanted) {
  std::vector<Node> found;
  std::vector<Node> pending = {top};
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (node != top && isLeftOut(node)) continue;
    if (node != top && wanted(node)) {
      found.push_back(node);
      continue;
    }
    const std::vector<Node> children = childrenOf(node);
    pending.insert(pending.end(), children.rbegin(), children.rend());
  }
  return found;
}

std::vector<Node> findBelow(Node top, GumboTag one, GumboTag other = GUMBO_TAG_LAST) {
  return findBelow(top, [&](Node node) {
    return node->type == GUMBO_NODE_ELEMENT && (tagOf(node) == one || tagOf(node) == other);
  });
}

/// Such as the `^32` of 2^32, which would otherwise read as 232.
std::string asScript(char mark, const std::string& text) {
  const auto isAlphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  const bool isOneThing = std::ranges::all_of(text, isAlphanumeric) || text.starts_with('[');
  return isOneThing ? mark + text : fmt::format("{}({})", mark, text);
}

std::string rawTextOf(Node top) {
  std::string text;
  const auto isShown = [](Node node) { return isText(node) || tagOf(node) == GUMBO_TAG_BR; };
  for (const Node node : findBelow(top, isShown)) {
    if (!isText(node)) {
      text += '\n';
    } else if (node->parent != top && tagOf(node->parent) == GUMBO_TAG_SUP) {
      text += asScript('^', node->v.text.text);
    } else {
      text += node->v.text.text;
    }
  }
  return text;
}

std::string oneLine(std::string_view text) {
  MarkdownWriter line;
  line.words(text);
  return line.text();
}

/// Backticks that the text does not hold.
std::string fenceFor(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string_view::npos) fence += fence;
  return fence;
}

std::string languageOf(Node pre) {
  constexpr std::string_view mark = "language-";
  std::string classes = attributeOf(pre, "class").value_or("");
  const std::vector<Node> code = findBelow(pre, GUMBO_TAG_CODE);
  if (!code.empty()) classes += " " + attributeOf(code.front(), "class").value_or("");
  const std::string spaced = oneLine(classes);
  for (const std::string_view name : split(spaced, ' ')) {
    if (name.starts_with(mark)) return std::string(name.substr(mark.size()));
  }
  return {};
}

/// Where a refresh such as "0; url=next.html" leads, if it does so within a few seconds.
std::string redirectOf(Node root, const std::string& base) {
  constexpr long mostSeconds = 5;
  for (const Node meta : findBelow(root, GUMBO_TAG_META)) {
    if (asciiLower(attributeOf(meta, "http-equiv").value_or("")) != "refresh") continue;
    const std::string content = attributeOf(meta, "content").value_or("");
    const size_t end = content.find_first_of(";,");
    if (end == std::string::npos || std::strtol(content.c_str(), nullptr, 10) > mostSeconds)
      continue;
    std::string_view link = trim(std::string_view(content).substr(end + 1));
    if (const std::string_view named = trim(link.substr(std::min<size_t>(link.size(), 3)));
        asciiLower(link).starts_with("url") && named.starts_with('=')) {
      link = trim(named.substr(1));
    }
    if (link.starts_with('\'') || link.starts_with('"')) {
      link = link.substr(1, link.find(link.front(), 1) - 1);
    }
    if (link.empty() || link.starts_with('#')) continue;
    return http::resolveLink(base, std::string(link)).value_or("");
  }
  return {};
}

/// The element that a fragment names, which may be hidden, and all that hold it.
std::set<Node> wayTo(Node root, const std::string& fragment) {
  std::vector<Node> pending;
  if (!fragment.empty()) pending.push_back(root);
  while (!pending.empty()) {
    Node node = pending.back();
    pending.pop_back();
    const std::string id = attributeOf(node, "id").value_or("");
    // GitHub puts this before the ids in a README.
    if (id == fragment || id == "user-content-" + fragment ||
        (tagOf(node) == GUMBO_TAG_A && attributeOf(node, "name") == fragment)) {
      std::set<Node> way;
      for (; node != nullptr; node = node->parent) way.insert(node);
      return way;
    }
    const std::vector<Node> children = childrenOf(node);
    pending.insert(pending.end(), children.rbegin(), children.rend());
  }
  return {};
}

/// The text of each tab, by its id.
std::map<std::string, std::string> tabsOf(Node root) {
  std::map<std::string, std::string> tabs;
  for (const Node tab :
       findBelow(root, [](Node node) { return attributeOf(node, "role") == "tab"; })) {
    if (const auto id = attributeOf(tab, "id")) tabs[*id] = oneLine(rawTextOf(tab));
  }
  return tabs;
}

/// Most manuals put a link such as "¶" beside each heading.
bool isPermalink(Node link, const std::string& href) {
  if (href.find('#') == std::string::npos) return false;
  // The last two are a space of no width, and an icon font's chain.
  constexpr auto marks = std::to_array<std::string_view>({"#", "¶", "§", "🔗", "\u200B", "\uF0C1"});
  return std::ranges::count(marks, oneLine(rawTextOf(link))) > 0;
}

/// What the renderer must know of the page as a whole.
struct PageIndex {
  /// Links are relative to it.
  std::string base;
  std::set<Node> wayToAnchor;
  std::map<std::string, std::string> tabs;
};

/// Writes the elements of a page.
class PageRenderer {
 public:
  PageRenderer(const PageIndex& page, int depth) : page_(page), depth_(depth) {}

  const std::string& text() const { return out_.text(); }
  /// How much had been written when the anchor was reached.
  std::optional<size_t> anchor() const { return anchor_; }

  void render(Node node) {
    if (page_.wayToAnchor.contains(node)) anchor_ = out_.text().size();
    if (isText(node)) return out_.words(node->v.text.text);
    if (node->type != GUMBO_NODE_ELEMENT || isLeftOut(node)) return;
    if (depth_ >= deepestElement) return out_.words(rawTextOf(node));
    ++depth_;
    renderElement(node);
    --depth_;
  }

 private:
  void renderElement(Node node) {
    const std::string role = attributeOf(node, "role").value_or("");
    if (role == "tab" || role == "tabpanel") return tabOrPanel(node);
    switch (tagOf(node)) {
      case GUMBO_TAG_SUP: return script(node, '^');
      case GUMBO_TAG_SUB: return script(node, '_');
      case GUMBO_TAG_H1: return heading(node, "# ");
      case GUMBO_TAG_H2: return heading(node, "## ");
      case GUMBO_TAG_H3: return heading(node, "### ");
      case GUMBO_TAG_H4:
      case GUMBO_TAG_H5:
      case GUMBO_TAG_H6: return heading(node, "#### ");
      case GUMBO_TAG_A: return link(node);
      case GUMBO_TAG_IMG: return image(node);
      case GUMBO_TAG_B:
      case GUMBO_TAG_STRONG: return emphasis(node, "**");
      case GUMBO_TAG_I:
      case GUMBO_TAG_EM: return emphasis(node, "*");
      case GUMBO_TAG_S:
      case GUMBO_TAG_DEL: return emphasis(node, "~~");
      case GUMBO_TAG_CODE:
      case GUMBO_TAG_KBD:
      case GUMBO_TAG_TT: return code(node);
      case GUMBO_TAG_PRE: return codeBlock(node);
      case GUMBO_TAG_UL:
      case GUMBO_TAG_OL: return list(node);
      case GUMBO_TAG_TABLE: return table(node);
      case GUMBO_TAG_BLOCKQUOTE:
        out_.blankLine();
        indented(node, "> ", "> ");
        return out_.blankLine();
      case GUMBO_TAG_BR: return out_.lineBreak();
      case GUMBO_TAG_HR:
      case GUMBO_TAG_P:
      case GUMBO_TAG_DL:
      case GUMBO_TAG_SECTION:
      case GUMBO_TAG_ARTICLE:
      case GUMBO_TAG_FIGURE:
        out_.blankLine();
        children(node);
        return out_.blankLine();
      case GUMBO_TAG_DIV:
      case GUMBO_TAG_LI:
      case GUMBO_TAG_DT:
      case GUMBO_TAG_DD:
      case GUMBO_TAG_TD:
      case GUMBO_TAG_TH:
      case GUMBO_TAG_HEADER:
      case GUMBO_TAG_FOOTER:
      case GUMBO_TAG_ASIDE:
      case GUMBO_TAG_DETAILS:
      case GUMBO_TAG_SUMMARY:
      case GUMBO_TAG_FIGCAPTION:
        out_.lineBreak();
        children(node);
        return out_.lineBreak();
      default: return children(node);
    }
  }

  void children(Node node) {
    for (const Node child : childrenOf(node)) render(child);
  }

  std::string lineOf(Node node) const {
    PageRenderer inner(page_, depth_);
    inner.children(node);
    return oneLine(inner.text());
  }

  /// Puts `marked` in the node's place, with any spaces at the node's ends outside it.
  void replace(Node node, std::string_view marked) {
    const std::string raw = rawTextOf(node);
    const auto isSpace = [](char c) { return trim({&c, 1}).empty(); };
    if (!raw.empty() && isSpace(raw.front())) out_.words(" ");
    out_.verbatim(marked);
    if (!raw.empty() && isSpace(raw.back())) out_.words(" ");
  }

  void heading(Node node, const std::string& mark) {
    out_.blankLine();
    if (const std::string line = lineOf(node); !line.empty()) out_.verbatim(mark + line);
    out_.blankLine();
  }

  void tabOrPanel(Node node) {
    out_.blankLine();
    const auto tab = page_.tabs.find(attributeOf(node, "aria-labelledby").value_or(""));
    if (tab != page_.tabs.end()) out_.verbatim(fmt::format("**{}**", tab->second));
    out_.blankLine();
    tagOf(node) == GUMBO_TAG_PRE ? codeBlock(node) : children(node);
    out_.blankLine();
  }

  void script(Node node, char mark) {
    const std::string line = lineOf(node);
    line.empty() ? children(node) : replace(node, asScript(mark, line));
  }

  void link(Node node) {
    const std::string href(trim(attributeOf(node, "href").value_or("#")));
    if (isPermalink(node, href)) return;
    if (href.starts_with('#')) return children(node);
    const std::optional<std::string> target = http::resolveLink(page_.base, href);
    if (!target) return children(node);
    const std::string label = lineOf(node);
    if (!label.empty())
      replace(node, label == *target ? label : fmt::format("[{}]({})", label, *target));
  }

  void image(Node node) {
    const std::string label = oneLine(attributeOf(node, "alt").value_or(""));
    const std::string source = attributeOf(node, "src").value_or("");
    if (label.empty()) return;
    const auto target = source.empty() ? std::nullopt : http::resolveLink(page_.base, source);
    out_.verbatim(fmt::format("![{}]({})", label, target.value_or("")));
  }

  void emphasis(Node node, const std::string& mark) {
    // An unclosed <b> can hold the rest of the page.
    if (!std::ranges::all_of(childrenOf(node), isText)) return children(node);
    const std::string line = lineOf(node);
    line.empty() ? children(node) : replace(node, mark + line + mark);
  }

  void code(Node node) {
    if (!findBelow(node, GUMBO_TAG_PRE).empty()) return children(node);
    const std::string line = oneLine(rawTextOf(node));
    const std::string fence = fenceFor(line, 1);
    if (line.empty()) return children(node);
    replace(node, fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line));
  }

  void codeBlock(Node node) {
    std::string raw = rawTextOf(node);
    while (raw.ends_with('\n')) raw.pop_back();
    if (raw.empty()) return;
    const std::string fence = fenceFor(raw, 3);
    out_.blankLine();
    out_.verbatim(fence + languageOf(node));
    for (const std::string_view line : split(raw, '\n')) {
      out_.lineBreak();
      out_.verbatim(line);
    }
    out_.lineBreak();
    out_.verbatim(fence);
    out_.blankLine();
  }

  void indented(Node node, std::string first, std::string rest) {
    out_.indent(std::move(first), std::move(rest));
    children(node);
    out_.outdent();
    out_.lineBreak();
  }

  void list(Node node) {
    const bool nested = tagOf(node->parent) == GUMBO_TAG_LI;
    if (!nested) out_.blankLine();
    const std::string start = attributeOf(node, "start").value_or("1").substr(0, 9);
    long number = std::strtol(start.c_str(), nullptr, 10);
    for (const Node item : childrenOf(node)) {
      if (tagOf(item) != GUMBO_TAG_LI || isLeftOut(item)) {
        render(item);
        continue;
      }
      const std::string mark = tagOf(node) == GUMBO_TAG_OL ? fmt::format("{}. ", number++) : "- ";
      indented(item, mark, std::string(mark.size(), ' '));
    }
    if (!nested) out_.blankLine();
  }

  void table(Node node) {
    out_.blankLine();
    // Such a table lays the page out, and its cells would not fit on a line.
    if (!findBelow(node, GUMBO_TAG_TABLE, GUMBO_TAG_PRE).empty()) return children(node);
    for (const Node caption : findBelow(node, GUMBO_TAG_CAPTION)) children(caption);
    bool first = true;
    for (const Node row : findBelow(node, GUMBO_TAG_TR)) {
      std::string line = "|";
      std::string rule = "|";
      for (const Node cell : findBelow(row, GUMBO_TAG_TD, GUMBO_TAG_TH)) {
        line += ' ';
        for (const char c : lineOf(cell)) line.append(c == '|' ? "\\" : "").push_back(c);
        line += " |";
        rule += "---|";
      }
      out_.lineBreak();
      out_.verbatim(line);
      if (!std::exchange(first, false)) continue;
      out_.lineBreak();
      out_.verbatim(rule);
    }
    out_.blankLine();
  }

  const PageIndex& page_;
  int depth_;
  std::optional<size_t> anchor_;
  MarkdownWriter out_;
};

}  // namespace

void loadPageLibraries() {
  loaded<Gumbo>();
  http::resolveLink({}, {});
}

RenderedPage markdownOf(std::string_view html, const std::string& url) {
  const Gumbo& gumbo = loaded<Gumbo>();
  GumboOptions options = *gumbo.defaults;
  options.max_errors = 0;
  GumboOutput* page = gumbo.parse(&options, html.empty() ? "" : html.data(), html.size());
  const ScopeExit release([&] { gumbo.release(&options, page); });

  const size_t hash = std::min(url.find('#'), url.size());
  const std::string fragment = percentDecoded(url.substr(std::min(hash + 1, url.size())));
  PageIndex index{url.substr(0, hash), wayTo(page->root, fragment), tabsOf(page->root)};
  if (const std::vector<Node> named = findBelow(page->root, GUMBO_TAG_BASE); !named.empty()) {
    const std::string href = attributeOf(named.front(), "href").value_or("");
    index.base = http::resolveLink(index.base, href).value_or(index.base);
  }
  std::vector<Node> parts = findBelow(page->root, [](Node node) {
    return tagOf(node) == GUMBO_TAG_MAIN || attributeOf(node, "role") == "main";
  });
  if (parts.size() != 1) parts = findBelow(page->root, GUMBO_TAG_BODY);
  PageRenderer renderer(index, 0);
  for (const Node part : parts) renderer.render(part);

  const std::vector<Node> titles = findBelow(page->root, GUMBO_TAG_TITLE);
  const std::string title = titles.empty() ? "" : oneLine(rawTextOf(titles.front()));
  const std::string& body = renderer.text();
  const std::string heading =
      title.empty() || body.starts_with("# ") ? "" : fmt::format("# {}\n\n", title);
  RenderedPage rendered{.markdown = heading + body, .redirect = redirectOf(page->root, index.base)};
  if (const std::optional<size_t> reached = renderer.anchor()) {
    const size_t first = body.find_first_not_of('\n', *reached);
    rendered.anchor = heading.size() + (body.rfind('\n', first) + 1);
  }
  return rendered;
}

}  // namespace lockstep::media
