"""Measures the contrast of all the text on a page, as WCAG 2 defines it."""

LEAST = 4.5

# A text's colour is painted over its ancestors' backgrounds, so the browser does the mixing.
_MEASURE = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const paint = (colour) => {
    brush.fillStyle = colour;
    brush.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((part) => linear(part / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const contrast = (element, pseudo) => {
    const styles = [];
    for (let at = element; at; at = at.parentElement) styles.unshift(getComputedStyle(at));
    Object.assign(brush, { globalAlpha: 1, filter: "none" });
    let behind = paint("white");
    for (const style of styles) {
      brush.globalAlpha *= style.opacity;
      if (style.filter !== "none") brush.filter = style.filter;
      behind = paint(style.backgroundColor);
    }
    const style = getComputedStyle(element, pseudo);
    const text = paint(element instanceof SVGElement ? style.fill : style.color);
    return Math.max(text / behind, behind / text);
  };
  const found = [];
  for (const element of document.body.querySelectorAll(":not(:disabled, option, noscript)")) {
    if (!element.checkVisibility({ visibilityProperty: true })) continue;
    const texts = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
    const isField = element.matches("select, textarea, input:not([type=range], [type=checkbox])");
    const text = isField ? element.localName : texts.map((node) => node.data).join("").trim();
    if (text) found.push([text, contrast(element)]);
    if (element.placeholder) found.push([element.placeholder, contrast(element, "::placeholder")]);
  }
  return found;
}"""
_IN_BOTH_THEMES = f"""() => {{
  const {{ dataset }} = document.documentElement;
  const chosen = dataset.theme;
  const found = ["light", "dark"].flatMap((theme) => {{
    dataset.theme = theme;
    return ({_MEASURE})().map((each) => [theme, ...each]);
  }});
  dataset.theme = chosen;
  return found;
}}"""


def faint_texts(page):
    """Each with its theme and its contrast."""
    measured = page.evaluate(_IN_BOTH_THEMES)
    assert measured
    return [(theme, text, round(ratio, 2)) for theme, text, ratio in measured if ratio < LEAST]
