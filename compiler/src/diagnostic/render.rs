//! Diagnostics as text, drawn by `ariadne`.
//!
//! Lines may be long, so `ariadne` is given excerpts and not the source. Each line with a label is a source of its own
//! to it, whose name is the true `file:line:column`.

use std::fmt::Write;
use std::ops::Range;

use ariadne::{Color, Config, Label, Report, ReportKind};
use stencilc_grammar::Span;

use super::excerpt::{SourceLine, excerpt, visible};
use super::message::{Diagnostic, Severity};

/// Past this much output, or this many diagnostics, the remaining ones are only counted.
const MAX_OUTPUT_BYTES: usize = 12_000;
const MAX_SHOWN: usize = 20;
const MAX_MESSAGE_CHARS: usize = 400;
/// Ends the true position in a header. What `ariadne` adds after it is a position in the excerpt.
const END_OF_POSITION: char = '\u{1}';

/// The text for a terminal or a log. It stays short however long the lines and however many the diagnostics.
pub fn render(diagnostics: &[Diagnostic], file_name: &str, source: &str, colour: bool) -> String {
    let file_name = printable(file_name);
    let mut out = String::new();
    for (shown, diagnostic) in diagnostics.iter().enumerate() {
        let text = match diagnostic.span {
            Some(span) => render_in_source(diagnostic, span, &file_name, source, colour),
            None => render_bare(diagnostic),
        };
        if shown == MAX_SHOWN || (shown > 0 && out.len() + text.len() > MAX_OUTPUT_BYTES) {
            let _ = writeln!(out, "... and {} more", diagnostics.len() - shown);
            break;
        }
        out += &text;
    }
    out
}

fn report_kind(severity: Severity) -> ReportKind<'static> {
    match severity {
        Severity::Error => ReportKind::Error,
        Severity::Warning => ReportKind::Warning,
    }
}

fn render_bare(diagnostic: &Diagnostic) -> String {
    let kind = report_kind(diagnostic.severity);
    let mut out = format!("{kind}: {}\n", shortened(&diagnostic.message));
    if let Some(help) = &diagnostic.help {
        let _ = writeln!(out, "  Help: {}", shortened(help));
    }
    out
}

struct Underline<'d> {
    span: Span,
    label: &'d str,
    colour: Color,
}

struct UnderlinedLine<'d> {
    line: SourceLine,
    underlines: Vec<Underline<'d>>,
}

/// The line of `span` comes first, and then the others in the order of the related places.
fn underlined_lines<'d>(
    diagnostic: &'d Diagnostic,
    span: Span,
    source: &str,
) -> Vec<UnderlinedLine<'d>> {
    let main = Underline {
        span,
        label: &diagnostic.label,
        colour: match diagnostic.severity {
            Severity::Error => Color::Red,
            Severity::Warning => Color::Yellow,
        },
    };
    let related = diagnostic.related.iter().map(|(span, label)| Underline {
        span: *span,
        label,
        colour: Color::Blue,
    });
    let mut lines: Vec<UnderlinedLine<'_>> = Vec::new();
    for underline in std::iter::once(main).chain(related) {
        let line = SourceLine::around(source, underline.span.start);
        match lines.iter_mut().find(|known| known.line == line) {
            Some(known) => known.underlines.push(underline),
            None => lines.push(UnderlinedLine {
                line,
                underlines: vec![underline],
            }),
        }
    }
    lines
}

fn render_in_source(
    diagnostic: &Diagnostic,
    span: Span,
    file_name: &str,
    source: &str,
    colour: bool,
) -> String {
    let lines = underlined_lines(diagnostic, span, source);
    let mut excerpts = Vec::new();
    let mut labels = Vec::new();
    for (order, UnderlinedLine { line, underlines }) in lines.iter().enumerate() {
        let columns_of =
            |span: Span| line.column(source, span.start)..line.column(source, span.end);
        let mut columns: Vec<Range<usize>> = underlines
            .iter()
            .map(|underline| columns_of(underline.span))
            .collect();
        let name = format!(
            "{file_name}:{}:{}{END_OF_POSITION}",
            line.index + 1,
            columns[0].start + 1
        );
        // Empty lines in front give the excerpt its number in the margin.
        let padding = line.index;
        let text = "\n".repeat(padding) + &excerpt(&source[line.bytes.clone()], &mut columns);
        for (underline, columns) in underlines.iter().zip(columns) {
            let label = Label::new((name.clone(), padding + columns.start..padding + columns.end))
                .with_message(shortened(underline.label))
                .with_color(underline.colour)
                .with_order(order as i32);
            labels.push(label);
        }
        excerpts.push((name, text));
    }

    let (first_name, _) = &excerpts[0];
    let mut report = Report::build(report_kind(diagnostic.severity), (first_name.clone(), 0..0))
        .with_config(Config::new().with_color(colour))
        .with_message(shortened(&diagnostic.message))
        .with_labels(labels);
    report.with_helps(diagnostic.help.as_deref().map(shortened));
    let mut bytes = Vec::new();
    report
        .finish()
        .write(ariadne::sources(excerpts), &mut bytes)
        .expect("writing to memory cannot fail");
    tidied(&String::from_utf8_lossy(&bytes))
}

/// Removes the positions in excerpts from the headers, and the spaces from the ends of the lines.
fn tidied(report: &str) -> String {
    let mut out = String::new();
    for line in report.lines() {
        match line.split_once(END_OF_POSITION) {
            Some((header, rest)) => {
                out += header;
                out += rest.trim_start_matches(|c| c != ' ');
            }
            None => out += line.trim_end(),
        }
        out.push('\n');
    }
    out
}

fn printable(text: &str) -> String {
    text.chars().map(visible).collect()
}

/// Cuts the middle out of a long text. Messages quote names, which may be as long as the source.
fn shortened(text: &str) -> String {
    let half = MAX_MESSAGE_CHARS / 2;
    if let Some((head_end, _)) = text.char_indices().nth(half)
        && let Some((tail_start, _)) = text.char_indices().nth_back(half)
        && head_end < tail_start
    {
        return printable(&format!("{}…{}", &text[..head_end], &text[tail_start..]));
    }
    printable(text)
}
