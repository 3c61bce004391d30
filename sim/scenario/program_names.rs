//! The names by which `spawned` and `processes` can refer to a process.

use indexmap::IndexSet;

const SHELLS: [&str; 7] = ["sh", "bash", "zsh", "dash", "cmd", "powershell", "pwsh"];
const SHELL_COMMAND_FLAGS: [&str; 4] = ["-c", "-lc", "/c", "-command"];
/// Programs and shell keywords that run the command after them.
const COMMAND_PREFIXES: [&str; 15] = [
    "command", "do", "else", "env", "exec", "if", "nice", "nohup", "npx", "sudo", "then", "time", "timeout", "while",
    "xargs",
];

/// Returns the command text of a shell invocation such as `bash -c TEXT`. `stem` is the program's file name without
/// its extension.
pub fn find_shell_text<'a, T: AsRef<str>>(stem: &str, args: &'a [T]) -> Option<&'a str> {
    let [.., flag, text] = args else { return None };
    (SHELLS.contains(&stem) && SHELL_COMMAND_FLAGS.contains(&&*flag.as_ref().to_lowercase())).then(|| text.as_ref())
}

/// Returns `program`, a key of `programs` or `shell`, and the file name of each program that it runs, with and without
/// the extension.
pub fn list_program_names<'a, T: AsRef<str>>(program: &'a str, args: &'a [T]) -> IndexSet<&'a str> {
    let [file_name, stem] = split_file_name(program);
    let is_path = program.starts_with(['/', '~', '.']) || program.contains('\\');
    let mut names = IndexSet::from([program]);
    if is_path || !program.contains(char::is_whitespace) {
        names.extend([file_name, stem]);
    }
    for command in [program].into_iter().chain(find_shell_text(stem, args)).flat_map(split_commands) {
        let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        let is_option = |word: &&str| word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        for word in words.filter(|word| !is_option(word)) {
            let [file_name, stem] = split_file_name(word);
            names.extend([word, file_name, stem]);
            if !COMMAND_PREFIXES.contains(&stem) && !SHELLS.contains(&stem) {
                break;
            }
        }
    }
    names
}

/// Returns the last component of `path`, with and without its extension.
fn split_file_name(path: &str) -> [&str; 2] {
    let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    [file_name, file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem)]
}

fn split_commands(text: &str) -> impl Iterator<Item = &str> {
    text.split([';', '|', '&', '(', ')', '`', '\n'])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::list_program_names;

    #[rstest]
    #[case("git", &[], true)]
    #[case("/usr/bin/git", &[], true)]
    #[case(r"C:\Program Files\Git\git.exe", &[], true)]
    #[case("cd app && GIT_PAGER=cat git log | head", &[], true)]
    #[case("timeout 5 git fetch", &[], true)]
    #[case("/bin/sh", &["-c", "git status"], true)]
    #[case("echo git", &[], false)]
    #[case("cat docs/git", &[], false)]
    #[case("which", &["git"], false)]
    fn finds_the_programs_that_a_process_runs(#[case] program: &str, #[case] args: &[&str], #[case] expected: bool) {
        assert_eq!(list_program_names(program, args).contains("git"), expected);
    }
}
