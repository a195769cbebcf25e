//! Text for a POSIX shell.

/// One word that stands for exactly `text`.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// For `eval`, whose messages then count lines as the user does. A new shell's IFS ends in a newline.
pub fn quote_in_one_line(text: &str) -> String {
    quote(text).replace('\n', r#"'"${IFS#??}"'"#)
}

/// What `report` of `helpers.sh` does, for a script that goes without them.
pub fn reporting(key: &str, word: &str) -> String {
    format!(r"printf '\036drover {key} %s\036\n' {word}")
}

pub fn quote_all(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// A path as one word that no program takes for an option.
pub fn quote_path(path: &str) -> String {
    if path.starts_with('/') { quote(path) } else { quote(&format!("./{path}")) }
}

/// A script without its comments and indentation, which every node would otherwise have to read.
pub fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(|line| [line, "\n"]).collect()
}
