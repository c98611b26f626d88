//! Every block marked `stencil` in the documents is a whole program, with nothing to warn about.

use crate::{files, report};

#[test]
fn programs_in_the_documents_are_clean() {
    let mut count = 0;
    for (path, text) in [files(".", "md"), files("docs", "md")].concat() {
        let mut lines = text.lines().enumerate();
        while let Some((fence, _)) = lines.find(|(_, line)| line.trim() == "```stencil") {
            let block: Vec<_> = lines
                .by_ref()
                .map(|(_, line)| line)
                .take_while(|line| line.trim() != "```")
                .collect();
            let report = report(&block.join("\n"));
            assert!(
                report.is_empty(),
                "the block at {}:{}\n{report}",
                path.display(),
                fence + 1
            );
            count += 1;
        }
    }
    assert!(count > 0);
}
