//! Small playbooks with known outcomes, judged by the marks that they leave, the recap and the exit status.

use std::fs;
use std::sync::Mutex;

use drover_testkit::{Port, Scratch};
use serde_json::{Value, json};

use crate::{printed, recap, run};

const CASES: &str = include_str!("cases.jsonl");
const AT_ONCE: usize = 4;

/// How the case went wrong, if it did.
fn judge(case: &Value) -> Option<String> {
    let (home, refusing) = (Scratch::new(), Port::reserve());
    let (marks, text) = (home.join("marks"), |key: &str| case[key].as_str().unwrap_or_default());
    fs::create_dir(&marks).expect("the folder is new");
    home.write("hosts.ini", text("inventory").replace("DOWN_PORT", &refusing.number().to_string()));
    home.write("site.yml", text("playbook"));
    for (path, content) in case["files"].as_object().into_iter().flatten() {
        home.write(path, content.as_str().expect("a file is text"));
    }
    let output = run(&home, &["-e", &format!("marks={}", marks.display())]);

    let ran = fs::read_dir(&marks).expect("the folder is there").flatten().map(|mark| {
        (mark.file_name().to_string_lossy().into_owned(), home.read(mark.path()).lines().collect::<Value>())
    });
    let seen = json!({"ran": ran.collect::<Value>(), "rc": output.status.code(), "recap": recap::read(&printed(&output))});
    let (part, expected) =
        case["expect"].as_object()?.iter().find(|(part, expected)| seen[part] != **expected)?;
    Some(format!("{}: {part} is {}, not {expected}\n{}", case["name"], seen[part], printed(&output)))
}

#[test]
fn each_case_ends_as_it_says() {
    let cases: Vec<Value> = CASES.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(cases.iter().all(|case| case["expect"]["rc"].is_number()) && cases.len() > 100);
    let unjudged = Mutex::new(cases.iter());
    let work =
        || std::iter::from_fn(|| unjudged.lock().unwrap().next()).filter_map(judge).collect::<Vec<_>>();
    let wrong: Vec<_> = std::thread::scope(|scope| {
        [(); AT_ONCE]
            .map(|()| scope.spawn(work))
            .into_iter()
            .flat_map(|worker| worker.join().unwrap())
            .collect()
    });
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
