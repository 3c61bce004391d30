use rstest::rstest;

use super::*;
use crate::{model::schema, world::Content};

struct TestContext {
    world: Rc<World>,
    host: HostVersion,
    observed_versions: ObservedFileVersions,
}

impl TestContext {
    fn with_files(files: &[(&str, &str)]) -> Self {
        let context =
            Self { world: Rc::default(), host: HostVersion::Rc8, observed_versions: ObservedFileVersions::default() };
        files.iter().for_each(|(path, text)| context.put(path, Content::File(text.as_bytes().into())));
        context
    }

    fn put(&self, path: &str, content: Content) {
        self.world.files.put(&format!("/ws/{path}"), content).unwrap();
    }

    fn run_tool(&self, tool: Builtin, args: &Json) -> Result<Json, ToolError> {
        tool.check(self.host, args)?;
        let value = tool.run(
            &Workspace { world: &self.world, host: self.host, dir: "/ws", observed_versions: &self.observed_versions },
            args,
        )?;
        assert_eq!(schema::find_violations(tool.output_schema(self.host), &value, "value"), [""; 0]);
        Ok(value)
    }

    fn call(&self, tool: Builtin, args: Json) -> String {
        match self.run_tool(tool, &args) {
            Ok(value) => tool.render(self.host, &args, &value),
            Err(error) => format!("{}: {}", error.code.unwrap_or("Error"), error.message),
        }
    }

    fn grep_paths(&self, args: Json) -> String {
        let value = self.run_tool(Builtin::Grep, &args).unwrap();
        get_array(&value, "matches").iter().map(|found| get_string(found, "path")).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn every_schema_is_in_the_subset() {
    for (tool, host) in Builtin::ALL.into_iter().flat_map(|tool| HostVersion::ALL.map(|host| (tool, host))) {
        assert_eq!(schema::find_subset_violations(tool.output_schema(host)), [""; 0]);
        assert_eq!(schema::find_parameter_problems(tool.name(), Some(tool.parameters(host))), [""; 0]);
    }
}

#[rstest]
#[case(json!({"pattern": "x"}), "a.js sub/b.txt")]
#[case(json!({"pattern": "x", "path": "."}), "./a.js ./sub/b.txt")]
#[case(json!({"pattern": "x", "path": "/ws/sub/"}), "sub/b.txt")]
#[case(json!({"pattern": "x", "path": "link"}), "link/b.txt")]
#[case(json!({"pattern": "x", "path": "binary"}), "binary")]
#[case(json!({"pattern": "x", "include": "*.js"}), ".hidden.js a.js")]
#[case(json!({"pattern": "x", "include": "*.md", "path": "a.js"}), "a.js")]
fn grep_skips_hidden_linked_and_binary_files_unless_asked(#[case] args: Json, #[case] expected: &str) {
    let context =
        TestContext::with_files(&[("a.js", "x"), (".hidden.js", "x"), ("binary", "x\n\0"), ("sub/b.txt", "x")]);
    context.put("link", Content::Symlink("sub".into()));
    assert_eq!(context.grep_paths(args), expected);
}

#[test]
fn gitignore_counts_inside_its_own_repository_only() {
    let context =
        TestContext::with_files(&[(".gitignore", "*.log"), ("a.log", "x"), ("in/b.log", "x"), ("in/c.tmp", "x")]);
    let all = || context.grep_paths(json!({"pattern": "x"}));
    assert_eq!(all(), "a.log in/b.log in/c.tmp");
    context.put(".git", Content::Directory);
    assert_eq!(all(), "in/c.tmp");
    assert_eq!(context.grep_paths(json!({"pattern": "x", "path": "in"})), "in/c.tmp");
    context.put("in/.git", Content::Directory);
    context.put(".ignore", Content::File("!a.log\n*.tmp".into()));
    assert_eq!(all(), "a.log in/b.log");
}

#[rstest]
#[case(json!({"pattern": "("}),
    "SEARCH_INVALID_PATTERN: grep pattern rejected by ripgrep: rg: regex parse error:\n    (?:()\n    ^\nerror: unclosed group")]
#[case(json!({"pattern": "x", "include": "["}),
    "SEARCH_INVALID_PATTERN: grep pattern rejected by ripgrep: rg: error parsing glob '[': unclosed character class; missing ']'")]
#[case(json!({"pattern": "x", "path": "no"}),
    "SEARCH_FAILED: grep search failed (exit 2): rg: no: IO error for operation on no: No such file or directory (os error 2)")]
#[case(json!({"pattern": "x"}), "SEARCH_FAILED: grep search failed (exit 2): rg: ./locked: Permission denied (os error 13)")]
#[case(json!({"path": 1}), "INVALID_ARGS: invalid arguments: missing required property \"pattern\"; \"path\" must be a string")]
#[case(json!({"pattern": "x", "include": "a,b"}),
    "Error: include must be one glob, not a comma-separated list (use {a,b} alternation instead)")]
#[case(json!({"pattern": "^x$", "path": "a"}), "Found 1 match\n\na\nLine 2: x")]
#[case(json!({"pattern": "y", "path": "a"}), "No matches found")]
fn grep_output_matches_dsh(#[case] args: Json, #[case] expected: &str) {
    let context = TestContext::with_files(&[("a", "x\r\nx\n")]);
    context.put("locked", Content::UnreadableDirectory);
    assert_eq!(context.call(Builtin::Grep, args), expected);
}

#[test]
fn search_overflows_above_match_limit() {
    let context = TestContext::with_files(&[("full", &"x\n".repeat(250)), ("over", &"x\n".repeat(251))]);
    let value = |path| context.run_tool(Builtin::Grep, &json!({"pattern": "x", "path": path})).unwrap();
    assert_eq!(Builtin::Grep.overflow(&value("full")), None);
    let (name, content) = Builtin::Grep.overflow(&value("over")).unwrap();
    assert_eq!((name, content.lines().last()), ("grep-results.txt", Some("Line 251: x")));
    let rendered = Builtin::Grep.render_spilled_result(&value("over"), "/T", "H.");
    assert!(rendered.starts_with("Found 250 of 251 matches\n\nover\n"));
    assert!(rendered.ends_with("Line 250: x\n\n(Full grep result stored at: /T. H.)"));
}

#[test]
fn glob_lists_hidden_and_ignored_files_oldest_first() {
    let context =
        TestContext::with_files(&[("z.js", ""), (".ignore", "*.js"), (".git/x.js", ""), (".a/b.js", ""), ("c.md", "")]);
    assert_eq!(context.call(Builtin::Glob, json!({"pattern": "*.js"})), "z.js\n.a/b.js");
    assert_eq!(context.call(Builtin::Glob, json!({"pattern": "*.py"})), "No files found");
}

#[rstest]
#[case("", json!({}), "<content>\n(End of file - total 0 lines)\n</content>")]
#[case("a\r\nb", json!({}), "1: a\n2: b\n\n(End of file - total 2 lines)")]
#[case("a\nb\nc\n", json!({"offset": 2, "limit": 1}), "2: b\n\n(Showing lines 2-2 of 3. Use offset=3 to continue.)")]
#[case("a\n", json!({"offset": 2}), "FS_NOT_FOUND: offset 2 is out of range for \"/ws/f\" (1 lines)")]
#[case("\0", json!({}), "FS_NOT_TEXT: cannot read \"/ws/f\": binary file")]
#[case(&format!("x{}", "😀".repeat(1000)), json!({}), "😀\u{fffd}... (line truncated")]
#[case(&"é".repeat(2001), json!({}), "é... (line truncated to 2000 chars)\n")]
#[case(&format!("{}\n", "x".repeat(999)).repeat(60), json!({}), "(Output capped. Showing lines 1-51. Use offset=52")]
fn read_returns_line_range(#[case] content: &str, #[case] mut args: Json, #[case] expected: &str) {
    args["file_path"] = "f".into();
    let rendered = TestContext::with_files(&[("f", content)]).call(Builtin::Read, args);
    assert!(rendered.contains(expected), "{rendered}");
}

#[test]
fn write_and_edit_require_prior_read_before_0_2_3() {
    let mut context = TestContext::with_files(&[("f", "a\r\nb\r\n")]);
    let edit = json!({"file_path": "f", "old_string": "a\nb", "new_string": "c\nd"});
    let write = json!({"file_path": "f", "content": "new"});
    assert_eq!(
        context.call(Builtin::Edit, edit.clone()),
        "FS_NOT_OBSERVED: edit requires reading \"/ws/f\" first — read the file, then retry"
    );
    context.call(Builtin::Read, json!({"file_path": "f"}));
    assert_eq!(context.call(Builtin::Edit, edit), "The file /ws/f has been updated successfully.");
    assert_eq!(*context.world.files.read("/ws/f").unwrap(), b"c\r\nd\r\n");

    context.put("f", Content::File("e\r\nf\r\n".into()));
    assert_eq!(
        context.call(Builtin::Write, write.clone()),
        "FS_STALE_VERSION: cannot write \"/ws/f\": file changed since it was read — re-read the file, then retry"
    );
    context.host = HostVersion::V023;
    assert!(context.call(Builtin::Write, write).contains("Updated file"));
}

#[test]
fn write_rejects_dangling_symlink() {
    let context = TestContext::with_files(&[]);
    context.put("link", Content::Symlink("gone".into()));
    assert_eq!(
        context.call(Builtin::Write, json!({"file_path": "link", "content": ""})),
        "FS_NOT_REGULAR_FILE: cannot write \"/ws/link\": not a regular file"
    );
    assert_eq!(
        context.call(Builtin::Write, json!({"file_path": "link/in/f", "content": ""})),
        "Error: ENOTDIR: not a directory, mkdir '/ws/link'"
    );
}

#[test]
fn bash_renders_exit_status() {
    let stream = |text| json!({"text": text, "truncated": false});
    let build_result = |out, err, code: i32| json!({"stdout": stream(out), "stderr": stream(err), "exitCode": code});
    assert_eq!(bash::render(HostVersion::Rc8, &build_result("", "", 0)), "(no output)");
    assert_eq!(bash::render(HostVersion::Rc8, &build_result("a", "b\n", 2)), "a\n[stderr]\nb\n[exit code: 2]");
}
