//! Renders the differing lines of two traces in two columns.

use crate::trace::Escaped;

const WIDTH: usize = 52;

/// `before` holds the common preceding lines, which span both columns.
pub(super) fn render_side_by_side(before: &[String], model: &str, real: &str) -> String {
    let shared = before.iter().map(|line| wrap_text(line, 2 * WIDTH + 3).swap_remove(0));
    let mut lines: Vec<_> = shared.collect();
    let [model, real] = [("the model", model), ("the real DSH", real)].map(|(host, text)| {
        [format!("{:─<WIDTH$}", format!("── {host} "))].into_iter().chain(wrap_text(text, WIDTH)).collect::<Vec<_>>()
    });
    for row in 0..model.len().max(real.len()) {
        let [left, right] = [&model, &real].map(|column| column.get(row).map_or("", String::as_str));
        lines.push(format!("{left:WIDTH$} │ {right}").trim_end().into());
    }
    lines.join("\n")
}

/// Never empty.
fn wrap_text(text: &str, width: usize) -> Vec<String> {
    let characters: Vec<_> = Escaped(text).to_string().chars().collect();
    let lines: Vec<_> = characters.chunks(width).map(String::from_iter).collect();
    if lines.is_empty() { vec![String::new()] } else { lines }
}
