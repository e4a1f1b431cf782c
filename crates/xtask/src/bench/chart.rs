//! Draws each case's ratio as a bar, with its spread and its target.

use svg::Document;
use svg::node::element::{Line, Rectangle, Text};

use super::cases::Table;
use super::measure::Row;

const LABELS: f64 = 320.0;
/// The length of a ratio of one.
const UNIT: f64 = 400.0;
const ROW: f64 = 22.0;
const TOP: f64 = 56.0;

pub fn draw(table: &Table, rows: &[Row]) -> Document {
    let (width, bottom) = (LABELS + UNIT + 90.0, TOP + ROW * rows.len() as f64);
    let x = |ratio: f64| LABELS + UNIT * ratio.min(1.1);
    let text = |words: &str, x: f64, y: f64, anchor: &str| {
        Text::new(words.replace('`', "")).set("x", x).set("y", y).set("text-anchor", anchor)
    };
    let line = |[x1, y1, x2, y2]: [f64; 4], colour: &str| {
        Line::new().set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2).set("stroke", colour)
    };
    let heading =
        format!("Our time over that of Intel's {}: shorter is cheaper", table.peer.title());
    let key = "Bars are medians, black lines quartiles, and red marks the targets";
    let mut chart = Document::new()
        .set("viewBox", (0.0, 0.0, width, bottom + 28.0))
        .set("width", width)
        .set("font-family", "sans-serif")
        .set("font-size", 13)
        .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
        .add(text(&heading, width / 2.0, 22.0, "middle").set("font-weight", "bold"))
        .add(text(key, width / 2.0, 42.0, "middle").set("fill", "#555"));
    for ratio in [0.0, 0.25, 0.5, 0.75, 1.0] {
        chart = (chart.add(line([x(ratio), TOP, x(ratio), bottom], "#ddd"))).add(text(
            &ratio.to_string(),
            x(ratio),
            bottom + 16.0,
            "middle",
        ));
    }
    for (index, row) in rows.iter().enumerate() {
        let Some([low, ratio, high]) = row.ratio(table.peer) else { continue };
        let y = TOP + ROW * (index as f64 + 0.5);
        let target = x(row.case.target.unwrap_or(1.0));
        chart = chart
            .add(text(row.case.title, LABELS - 8.0, y + 4.0, "end"))
            .add(line([x(0.0), y, x(ratio).round(), y], "#4c8ed9").set("stroke-width", 14))
            .add(line([x(low).round(), y, x(high).round(), y], "black"))
            .add(line([target, y - 9.0, target, y + 9.0], "#d33").set("stroke-width", 2))
            .add(text(&format!("{ratio:.2}"), width - 10.0, y + 4.0, "end"));
    }
    chart
}
