"""Bars for each workload, as SVG."""

NAMES = {
    "ours": "Agent Pipeline",
    "maf": "Microsoft Agent Framework",
    "openai_agents": "OpenAI Agents SDK",
    "agno": "Agno",
}
ROW, LABELS, LONGEST_BAR = 18, 190, 420


def draw(cpu: dict[str, dict[str, float]]) -> str:
    shapes, y = [], 0
    for title, figures in cpu.items():
        y += ROW + 10
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{title}</text>')
        for name, value in sorted(figures.items(), key=lambda item: item[1]):
            y += ROW
            width = max(1, round(LONGEST_BAR * value / max(figures.values())))
            colour = "#0b7285" if name == "ours" else "#adb5bd"
            shapes += [
                f'<text x="{LABELS - 6}" y="{y}" text-anchor="end">{NAMES[name]}</text>',
                f'<rect x="{LABELS}" y="{y - 11}" width="{width}" height="13" fill="{colour}"/>',
                f'<text x="{LABELS + width + 6}" y="{y}">{value:,.{0 if value >= 100 else 1}f}</text>',
            ]
    size = f'width="{LABELS + LONGEST_BAR + 60}" height="{y + 14}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
