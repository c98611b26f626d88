//! Errors and warnings about a program, and their rendering.

use std::fmt::Write;
use std::ops::Range;

use ariadne::{Color, Config, Label, Report, ReportKind};
pub use stencilc_grammar::Span;
use stencilc_grammar::SyntaxError;

/// Past this much output the remaining diagnostics are only counted.
const MAX_OUTPUT_BYTES: usize = 12_000;
const MAX_SHOWN: usize = 20;
const MAX_MESSAGE_CHARS: usize = 400;
/// A longer line is cut down to the surroundings of its labels.
const MAX_LINE_CHARS: usize = 140;
const CONTEXT_CHARS: usize = 24;
const MAX_UNDERLINE_CHARS: usize = 40;
/// Ends the true position in a header. What ariadne adds after it is a position in the excerpt.
const END_OF_POSITION: char = '\u{1}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// `None` where the cause is not in the source, as with an override.
    pub span: Option<Span>,
    /// What is wrong at `span`, in a few words.
    pub label: String,
    /// Other places that matter, each with its label.
    pub related: Vec<(Span, String)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(span: impl Into<Option<Span>>, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            span: span.into(),
            label: "here".into(),
            related: Vec::new(),
            help: None,
        }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Warning,
            ..Diagnostic::error(span, message)
        }
    }

    pub fn label(self, label: impl Into<String>) -> Diagnostic {
        Diagnostic {
            label: label.into(),
            ..self
        }
    }

    pub fn related(
        mut self,
        span: impl Into<Option<Span>>,
        label: impl Into<String>,
    ) -> Diagnostic {
        self.related
            .extend(span.into().map(|span| (span, label.into())));
        self
    }

    pub fn help(self, help: impl Into<String>) -> Diagnostic {
        self.maybe_help(Some(help))
    }

    pub fn maybe_help(self, help: Option<impl Into<String>>) -> Diagnostic {
        Diagnostic {
            help: help.map(Into::into).or(self.help),
            ..self
        }
    }
}

impl From<SyntaxError> for Diagnostic {
    fn from(error: SyntaxError) -> Diagnostic {
        Diagnostic::error(error.span, error.message)
            .label(error.label)
            .related(error.unclosed, "this is still open")
            .maybe_help(error.help)
    }
}

/// The line and column of a byte offset, both from 1. Columns count characters.
pub fn position(source: &str, offset: usize) -> (usize, usize) {
    let line = Line::around(source, offset);
    (line.index + 1, line.column(source, offset) + 1)
}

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

impl Severity {
    fn style(self) -> (ReportKind<'static>, Color) {
        match self {
            Severity::Error => (ReportKind::Error, Color::Red),
            Severity::Warning => (ReportKind::Warning, Color::Yellow),
        }
    }
}

fn render_bare(diagnostic: &Diagnostic) -> String {
    let help = diagnostic
        .help
        .iter()
        .map(|help| format!("  Help: {}\n", shortened(help)))
        .collect::<String>();
    format!(
        "{}: {}\n{help}",
        diagnostic.severity.style().0,
        shortened(&diagnostic.message)
    )
}

fn render_in_source(
    diagnostic: &Diagnostic,
    span: Span,
    file_name: &str,
    source: &str,
    colour: bool,
) -> String {
    let (kind, main_colour) = diagnostic.severity.style();
    let related = diagnostic
        .related
        .iter()
        .map(|(span, text)| (*span, text, Color::Blue));

    // Each line is a source of its own, and so gets its own `file:line:column`.
    let mut lines: Vec<(Line, Vec<_>)> = Vec::new();
    for mark in [(span, &diagnostic.label, main_colour)]
        .into_iter()
        .chain(related)
    {
        let line = Line::around(source, mark.0.start);
        match lines.iter_mut().find(|(known, _)| *known == line) {
            Some((_, marks)) => marks.push(mark),
            None => lines.push((line, vec![mark])),
        }
    }

    let mut sources = Vec::new();
    let mut labels = Vec::new();
    for (order, (line, marks)) in lines.iter().enumerate() {
        let column = line.column(source, marks[0].0.start);
        let id = format!(
            "{file_name}:{}:{}{END_OF_POSITION}",
            line.index + 1,
            column + 1
        );
        let mut columns: Vec<_> = marks
            .iter()
            .map(|(span, ..)| line.column(source, span.start)..line.column(source, span.end))
            .collect();
        // Empty lines in front give the excerpt its number in the margin.
        let text = "\n".repeat(line.index) + &excerpt(&source[line.bytes.clone()], &mut columns);
        for ((_, message, colour), columns) in marks.iter().zip(columns) {
            let label = Label::new((
                id.clone(),
                line.index + columns.start..line.index + columns.end,
            ));
            labels.push(
                label
                    .with_message(shortened(message))
                    .with_color(*colour)
                    .with_order(order as i32),
            );
        }
        sources.push((id, text));
    }

    let mut report = Report::build(kind, (sources[0].0.clone(), 0..0))
        .with_config(Config::new().with_color(colour))
        .with_message(shortened(&diagnostic.message))
        .with_labels(labels);
    report.with_helps(diagnostic.help.as_deref().map(shortened));
    let mut bytes = Vec::new();
    report
        .finish()
        .write(ariadne::sources(sources), &mut bytes)
        .expect("writing to memory cannot fail");

    let mut out = String::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        let _ = match line.split_once(END_OF_POSITION) {
            Some((header, rest)) => {
                writeln!(out, "{header}{}", rest.trim_start_matches(|c| c != ' '))
            }
            None => writeln!(out, "{}", line.trim_end()),
        };
    }
    out
}

#[derive(PartialEq)]
struct Line {
    index: usize,
    /// Without the line break or a byte-order mark.
    bytes: Range<usize>,
}

impl Line {
    fn around(source: &str, offset: usize) -> Line {
        let before = &source[..source.floor_char_boundary(offset)];
        let mark = if source.starts_with('\u{feff}') {
            '\u{feff}'.len_utf8()
        } else {
            0
        };
        let start = before.rfind(['\n', '\r']).map_or(mark, |at| at + 1);
        let end = source[start..]
            .find(['\n', '\r'])
            .map_or(source.len(), |length| start + length);
        let lone_returns = before
            .match_indices('\r')
            .filter(|(at, _)| !source[at + 1..].starts_with('\n'))
            .count();
        Line {
            index: before.matches('\n').count() + lone_returns,
            bytes: start..end,
        }
    }

    /// From 0, and held within the line.
    fn column(&self, source: &str, offset: usize) -> usize {
        let offset = source
            .floor_char_boundary(offset)
            .clamp(self.bytes.start, self.bytes.end);
        source[self.bytes.start..offset].chars().count()
    }
}

/// What is shown of a line. Moves the `labels` from columns of the line to columns of the excerpt.
fn excerpt(line: &str, labels: &mut [Range<usize>]) -> String {
    let is_long = line.chars().nth(MAX_LINE_CHARS).is_some();
    for label in labels.iter_mut() {
        let longest = if is_long {
            MAX_UNDERLINE_CHARS
        } else {
            MAX_LINE_CHARS
        };
        label.end = label.end.clamp(label.start + 1, label.start + longest);
    }
    let near: Vec<_> = labels
        .iter()
        .map(|at| at.start.saturating_sub(CONTEXT_CHARS)..at.end + CONTEXT_CHARS)
        .collect();
    let last = near
        .iter()
        .map(|near| near.end)
        .fold(MAX_LINE_CHARS, usize::max);
    let mut shown: Vec<(usize, char)> = Vec::new();
    // The final space is where an error at the end of the text points.
    for (column, c) in line.chars().chain([' ']).enumerate().take(last + 1) {
        if !is_long || near.iter().any(|near| near.contains(&column)) {
            shown.push((column, visible(c)));
        } else if shown.last().is_none_or(|(_, last)| *last != '…') {
            shown.push((column, '…'));
        }
    }
    let moved = |column: usize| shown.partition_point(|(original, _)| *original < column);
    labels
        .iter_mut()
        .for_each(|label| *label = moved(label.start)..moved(label.end));
    shown.iter().map(|(_, c)| c).collect()
}

/// Keeps the user's text from moving the cursor or breaking a line.
fn visible(c: char) -> char {
    match c {
        '\t' => c,
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

fn printable(text: &str) -> String {
    text.chars().map(visible).collect()
}

/// Messages quote names, which may be as long as the source.
fn shortened(text: &str) -> String {
    let half = MAX_MESSAGE_CHARS / 2;
    match (
        text.char_indices().nth(half),
        text.char_indices().nth_back(half),
    ) {
        (Some((head, _)), Some((tail, _))) if head < tail => {
            printable(&format!("{}…{}", &text[..head], &text[tail..]))
        }
        _ => printable(text),
    }
}
