//! Takes the examples out of a Markdown page.

/// The bodies of the fenced blocks marked as `language`, with or without rustdoc's attributes.
pub(crate) fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("\n```").skip(1).step_by(2).filter_map(move |block| {
        let (info, body) = block.split_once('\n')?;
        (info.split(',').next() == Some(language)).then_some(body)
    })
}

#[test]
fn only_blocks_of_the_language_are_taken() {
    let page = "# A\n```sh\none\ntwo\n```\nsh\n```text\nno\n```\n```sh,x\nthree\n```\n";
    assert_eq!(blocks(page, "sh").collect::<Vec<_>>(), ["one\ntwo", "three"]);
}
