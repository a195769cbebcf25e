//! `-e`.

use std::path::Path;

use drover_inventory::{Files, SourceError, Vars, read_vars, yaml};
use serde_json::Value as Json;

use crate::words::{assignment, words};

/// Each argument is `key=value ...`, a mapping in JSON or YAML, or `@file`. A later one wins.
pub fn read_extra_vars(files: &dyn Files, arguments: &[String]) -> Result<Vars, SourceError> {
    let mut vars = Vars::new();
    for (ix, argument) in arguments.iter().enumerate() {
        // The value may be a secret, so the error gives only its place.
        let wrong = |problem: &str| SourceError::new(format!("-e number {}: {problem}", ix + 1));
        if let Some(path) = argument.strip_prefix('@') {
            let path = crate::project::expand_home(Path::new(path), files.home());
            // A download that has failed leaves such a file, and the defaults must not be deployed in its place.
            if files.yaml(&path)?.is_null() {
                return Err(SourceError::new("is empty, and -e needs a mapping of variables").in_file(&path));
            }
            files.hash_behaviour().combine(&mut vars, read_vars(files, &path)?);
        } else if argument.trim_start().starts_with(['{', '[']) {
            match yaml::parse_leniently(argument)
                .and_then(yaml::Lenient::faultless)
                .map_err(|error| wrong(&error.to_string()))?
                .to_variable()
            {
                Json::Object(given) => files.hash_behaviour().combine(&mut vars, given),
                _ => return Err(wrong("expected a mapping, found a list")),
            }
        } else {
            for word in words(argument) {
                let expected =
                    "expected key=value, a mapping or @file; put quotes around a value that has spaces";
                let (key, value) = assignment(&argument[word])
                    .filter(|(key, _)| !key.contains(['"', '\'']))
                    .ok_or_else(|| wrong(expected))?;
                vars.insert(key.to_owned(), value.into());
            }
        }
    }
    Ok(vars)
}
