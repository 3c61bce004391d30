//! Runs the examples in the READMEs, and checks the links of the docs.

use std::{fs, path::Path};

use rstest::rstest;

use crate::{page_examples::run_examples, project::Project};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[rstest]
#[case("README.md", &[0])]
#[case("README.zh.md", &[0])]
fn the_commands_print_what_the_page_shows(#[case] page: &str, #[case] exit_codes: &[i32]) {
    let (page, project) = (fs::read_to_string(Path::new(ROOT).join(page)).unwrap(), Project::new(&[]));
    for file in ["plugins/parallel-search/package.json", "plugins/parallel-search/index.js"] {
        project.write(file, &fs::read_to_string(Path::new(ROOT).join(file)).unwrap());
    }
    assert_eq!(run_examples(&project, &page), exit_codes);
}

#[test]
fn every_link_target_exists() {
    let link = regex::Regex::new(r"\]\(([^)#:]+)[)#]").unwrap();
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "README.zh.md"].map(|page| Path::new(ROOT).join(page)));
    let mut targets = Vec::new();
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        targets.extend(link.captures_iter(&text).map(|captures| page.with_file_name(&captures[1])));
    }
    assert!(!targets.is_empty(), "no link was found");
    targets.retain(|target| !target.exists());
    assert!(targets.is_empty(), "missing link targets: {targets:?}");
}
