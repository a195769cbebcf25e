//! `shell`, `command`, `raw` and `script`.

use drover_model::playbook::ArgumentKind::{Bool, List, Text};
use drover_model::playbook::{
    ActionSpec, Argument, Choice, FOLDER_ERROR, NamedFile, PROGRAM_ERROR, PYTHONS_TIME,
};
use drover_model::{Outcome, Timestamp};
use drover_transport::attempt::{Execution, Finished, Input, OrOutcome, Script, Starter, failure, now};
use drover_transport::sh::{quote, quote_in_one_line, reporting};
use serde_json::{Value, json};

use super::action::{Call, Data, NodeAction, arg, object, whole, with_data};
use super::words::{expanding, split};

/// Why a program cannot be started, or a folder entered. Ansible reports the number as the status.
struct Errno(i32, &'static str);

const NO_SUCH_FILE: Errno = Errno(2, "No such file or directory");
const PERMISSION_DENIED: Errno = Errno(13, "Permission denied");
const NOT_A_FOLDER: Errno = Errno(20, "Not a directory");
const SIGNALLED: i32 = 128;
/// What the kernel passes over in a script's first line. A carriage return belongs to the interpreter's name.
const BLANKS: [char; 2] = [' ', '\t'];

const CMD: Argument = arg("cmd", Text).required();
const CHDIR: Argument = arg("chdir", Text);
/// Where there is no locale, Python sets this one (PEP 538), and the commands of Ansible's modules inherit it.
const PYTHONS_LOCALE: &str =
    r#"[ -n "${LC_ALL-}" ] || case ${LC_CTYPE:-${LANG:-C}} in C | POSIX) export LC_CTYPE=C.UTF-8 ;; esac; "#;

const CREATES: Argument = arg("creates", Text);
const REMOVES: Argument = arg("removes", Text);
const EXECUTABLE: Argument = arg("executable", Text);
const STDIN: Argument = arg("stdin", Text);
const STDIN_ADD_NEWLINE: Argument = arg("stdin_add_newline", Bool);

const fn free_form(name: &'static str, arguments: &'static [Argument]) -> ActionSpec {
    ActionSpec { free_form: Some("cmd"), is_exact: true, ..ActionSpec::new(name, arguments) }
}

pub(super) const SHELL: NodeAction = NodeAction {
    spec: free_form("shell", &[CMD, CHDIR, CREATES, REMOVES, EXECUTABLE, STDIN, STDIN_ADD_NEWLINE]),
    execute: |run, call| {
        Box::pin(async {
            let launch =
                call.given("executable").map(requiring).unwrap_or_default() + &shell(call, call.capture)?;
            execute(run, call, call.exports()?, launch, Some(call.text("cmd").into())).await
        })
    },
    simulate,
};

pub(super) const COMMAND: NodeAction = NodeAction {
    spec: ActionSpec {
        choice: Some(Choice { arguments: ["cmd", "argv"], is_required: true }),
        ..free_form(
            "command",
            &[arg("cmd", Text), arg("argv", List), CHDIR, CREATES, REMOVES, STDIN, STDIN_ADD_NEWLINE],
        )
    },
    execute: |run, call| {
        Box::pin(async {
            let argv = argv(call)?;
            // No shell stands between the module and the program, so nothing tells that of the new folder.
            let folder = if call.given("chdir").is_some() { "PWD=$OLDPWD; " } else { "" };
            let launch = folder.to_owned() + &program(&argv, call.capture)?;
            execute(run, call, call.exports()?, launch, Some(argv.into())).await
        })
    },
    simulate,
};

pub(super) const RAW: NodeAction = NodeAction {
    spec: free_form("raw", &[CMD, EXECUTABLE]),
    execute: |run, call| {
        Box::pin(async { execute(run, call, call.entering_folder(), shell(call, false)?, None).await })
    },
    simulate,
};

pub(super) const SCRIPT: NodeAction = NodeAction {
    spec: ActionSpec {
        file: Some(NamedFile {
            argument: "cmd",
            name_in: |cmd| split_script(cmd).0,
            unless: None,
            is_template: false,
        }),
        ..free_form("script", &[CMD, CHDIR, CREATES, REMOVES, EXECUTABLE])
    },
    execute: |run, call| {
        Box::pin(async {
            let head = match call.content() {
                Some(Input::Parcel(parcel)) if parcel.blob.size > 0 => run.piece(&parcel, 0).await?,
                Some(Input::Bytes(bytes)) => bytes,
                _ => Default::default(),
            };
            execute(run, call, call.exports()?, interpreted(call, &head), None).await
        })
    },
    simulate,
};

fn simulate(_uid: &str, status: i32) -> Value {
    json!({"changed": true, "rc": status, "stdout": "", "stderr": ""})
}

/// `shown` is the command as a module's result has it. `raw` and `script` are no modules.
async fn execute(
    run: &Execution<'_>,
    call: &Call,
    exports: String,
    launch: String,
    shown: Option<Value>,
) -> OrOutcome<Outcome> {
    let exports = if shown.is_some() { exports + PYTHONS_LOCALE } else { exports };
    let conditions =
        if shown.is_some() { conditions_of_a_module(call) } else { conditions_of_a_script(call) };
    let text = [exports, conditions, if call.is_check { "exit 0".to_owned() } else { input(call) + &launch }]
        .concat();
    // Ansible needs no Python for the others, so they may do to it what they like.
    let starter = if shown.is_some() { Starter::Launcher } else { Starter::Shell };
    let script = Script {
        inputs: Vec::from_iter(call.content()),
        starter,
        is_captured: call.capture,
        ..Script::new(text)
    };
    let finished = run.script(call.keeping_secrets(script)).await?;
    let finished = if call.capture { whole(run, finished)? } else { finished };
    let mut data = result(call, &finished, shown.is_some());
    if let Some(shown) = shown.filter(|_| call.capture) {
        let shell = call.given("executable").filter(|_| data.contains_key(PROGRAM_ERROR));
        data.insert(
            "cmd".to_owned(),
            shell.map_or_else(|| shown.clone(), |shell| json!([shell, "-c", shown])),
        );
        let has_run =
            !call.is_check && ["needless", "cause"].iter().all(|it| finished.report.get(it).is_none());
        let times = times(run.attempt.started_at, now()).into_iter();
        data.extend(times.map(|(name, time)| (name, if has_run { time } else { Value::Null })));
    }
    Ok(with_data(finished.judged(), data))
}

fn argv(call: &Call) -> OrOutcome<Vec<String>> {
    match call.args.get("argv").and_then(Value::as_array) {
        Some(argv) => Ok(argv.iter().filter_map(Value::as_str).map(str::to_owned).collect()),
        None => split(call.text("cmd").unwrap_or_default())
            .ok_or_else(|| failure("the command has an open quote")),
    }
}

/// Only by its complaint does a shell tell a command that a signal has ended from one that exited with that status.
fn last_command(words: &str, tells_signals: bool) -> String {
    if !tells_signals {
        return format!("exec {words}");
    }
    let watched =
        format!("{{ drover_=$({{ (exec {words} 2>&5 >&6 5>&- 6>&-); exit $?; }} 2>&1); }} 5>&2 6>&1");
    format!(r#"{watched}; set -- $?; [ -z "$drover_" ] || {}; exit "$1""#, reporting("signalled", "yes"))
}

/// Ends the script, and tells the error of `path` as Python words it, under the key `kind`.
fn refusal(kind: &str, Errno(number, text): Errno, cause: &str, path: &str) -> String {
    let error = reporting(kind, &quote(&format!("[Errno {number}] {text}: b'{path}'")));
    format!(
        "{{ {}; {error}; exit {number}; }}",
        reporting("cause", &quote(&format!("{cause}{text}: {path}")))
    )
}

/// Ends the script unless the program can be started. `command -v` would also find what is built into the shell.
fn requiring(name: &str) -> String {
    let word = expanding(name);
    let [missing, denied] =
        [NO_SUCH_FILE, PERMISSION_DENIED].map(|errno| refusal("program", errno, "", name));
    let starts = |path: &str| format!("{{ [ -x {path} ] && [ ! -d {path} ]; }}");
    let by_path = format!("[ -e {word} ] || {missing}; {} || {denied}", starts(&word));
    let by_search = format!(
        r#"drover_=$PATH:; until drover_in=${{drover_%%:*}}; {}; do drover_=${{drover_#*:}}; [ -n "$drover_" ] || {missing}; done"#,
        starts(&format!(r#""${{drover_in:-.}}"/{word}"#))
    );
    format!("case {word} in */*) {by_path} ;; *) {by_search} ;; esac; ")
}

fn program(argv: &[String], tells_signals: bool) -> OrOutcome<String> {
    let name = argv.first().ok_or_else(|| failure("no command given"))?;
    let words: Vec<_> = argv.iter().map(|word| expanding(word)).collect();
    Ok(requiring(name) + &last_command(&words.join(" "), tells_signals))
}

/// Another shell gets the command after `-c`, as under Ansible. One with a secret is kept out of process lists.
fn shell(call: &Call, tells_signals: bool) -> OrOutcome<String> {
    let cmd =
        call.text("cmd").filter(|cmd| !cmd.trim().is_empty()).ok_or_else(|| failure("no command given"))?;
    let Some(shell) = call.given("executable").or(tells_signals.then_some("/bin/sh")) else {
        return Ok(format!("eval {}", quote_in_one_line(cmd)));
    };
    if !call.no_log && !call.has_secret {
        return Ok(last_command(&format!("{} -c {}", expanding(shell), quote(cmd)), tells_signals));
    }
    let is_like_sh =
        ["sh", "ash", "bash", "dash", "ksh", "zsh"].contains(&shell.rsplit('/').next().unwrap_or(shell));
    let words = format!(
        "{} {}",
        expanding(shell),
        if is_like_sh { r#"-c '. "$drover_cmd"'"# } else { r#""$drover_cmd""# }
    );
    Ok(format!(
        r#"export drover_cmd="$drover_input.cmd"; printf %s {} >"$drover_cmd" || exit; {}"#,
        quote(cmd),
        last_command(&words, tells_signals)
    ))
}

/// Splits what `script` is given into the file's name and the script's arguments.
fn split_script(command: &str) -> (&str, &str) {
    let command = command.trim();
    let quoted = ['"', '\''].into_iter().find_map(|quote| command.strip_prefix(quote)?.split_once(quote));
    let (name, arguments) =
        quoted.or_else(|| command.split_once(char::is_whitespace)).unwrap_or((command, ""));
    (name, arguments.trim_start())
}

/// The script's first line is read here, so that it also runs from a folder that is mounted `noexec`.
fn interpreted(call: &Call, content: &[u8]) -> String {
    let first_line = String::from_utf8_lossy(content.split(|&byte| byte == b'\n').next().unwrap_or_default());
    let interpreter =
        match (call.given("executable"), first_line.strip_prefix("#!").map(|it| it.trim_matches(BLANKS))) {
            (Some(executable), _) => executable.to_owned(),
            (None, Some(line)) => match line.split_once(BLANKS) {
                Some((program, argument)) => {
                    format!("{} {}", quote(program), quote(argument.trim_matches(BLANKS)))
                }
                None => quote(line),
            },
            (None, None) if content.starts_with(b"\x7fELF") => r#"chmod u+x "$drover_" &&"#.to_owned(),
            (None, None) => "/bin/sh".to_owned(),
        };
    // It runs under its own name, which it may look at.
    let (path, arguments) = split_script(call.text("cmd").unwrap_or_default());
    let place = format!(
        r#"drover_="$drover_input.d"/{}; mkdir "$drover_input.d" && mv "$drover_input.0" "$drover_" || exit"#,
        quote(path.rsplit('/').next().unwrap_or(path))
    );
    format!("{place}; eval {}", quote(&format!(r#"{interpreter} "$drover_" {arguments}"#)))
}

/// `chdir`, which follows links as the system call does, and then `creates` and `removes`, which are patterns.
fn conditions_of_a_module(call: &Call) -> String {
    let exists =
        |pattern: &str| format!(r#"(IFS=; path={pattern}; set -- $path; [ -e "$1" ] || [ -L "$1" ])"#);
    let entering = |folder| {
        let word = expanding(if folder == "-" { "./-" } else { folder });
        let [missing, file, closed] = [NO_SUCH_FILE, NOT_A_FOLDER, PERMISSION_DENIED]
            .map(|errno| refusal("folder", errno, "Unable to change directory before execution: ", folder));
        format!(
            "CDPATH= cd -P -- {word} 2>/dev/null || {{ [ -e {word} ] || {missing}; [ -d {word} ] || {file}; {closed}; }}; "
        )
    };
    call.given("chdir").map(entering).unwrap_or_default() + &unless_needless(call, expanding, exists)
}

/// Ansible's `script` takes `creates` and `removes` as they are written, and leaves `chdir` to a shell afterwards.
fn conditions_of_a_script(call: &Call) -> String {
    let folder = call.given("chdir").filter(|_| !call.is_check);
    let entering = folder.map(|folder| format!("cd {} || exit; ", quote(folder))).unwrap_or_default();
    unless_needless(call, quote, |path| format!("[ -e {path} ]")) + &entering
}

/// Ends the script if `creates` or `removes` holds it back. `exists` tests what `word` makes of their path.
fn unless_needless(call: &Call, word: fn(&str) -> String, exists: impl Fn(&str) -> String) -> String {
    let test = |(name, unless, finding)| {
        let path = word(call.given(name)?);
        let skip = reporting("needless", &format!("{path}' {finding}'"));
        Some(format!("{} {unless} {{ {skip}; exit 0; }}; ", exists(&path)))
    };
    [("creates", "&&", "exists"), ("removes", "||", "does not exist")].into_iter().filter_map(test).collect()
}

fn input(call: &Call) -> String {
    let Some(text) = call.given("stdin") else { return String::new() };
    let newline = if call.args.get("stdin_add_newline") == Some(&Value::Bool(false)) { "" } else { r"\n" };
    format!(r#"printf '%s{newline}' {} >"$drover_input.in" || exit; exec <"$drover_input.in"; "#, quote(text))
}

/// A module strips the final newlines from the output. `raw` and `script` leave them.
fn result(call: &Call, finished: &Finished, is_module: bool) -> Data {
    let (needless, obstacle) = (finished.report.get("needless"), finished.report.get("cause"));
    // Held back by `creates` or `removes`, a script counts as skipped, though a command counts as ok.
    if let Some(finding) = needless.filter(|_| !is_module) {
        let argument = if finding.ends_with(" exists") { "creates" } else { "removes" };
        let msg = format!("{finding}, matching {argument} option");
        return object(json!({"changed": false, "skipped": true, "msg": msg}));
    }
    let is_foreseeable = ["creates", "removes"].iter().any(|it| call.given(it).is_some());
    if call.is_check && !is_module {
        let skipped =
            json!({"changed": false, "skipped": true, "msg": "Check mode is not supported for this task."});
        return object(if is_foreseeable { json!({"changed": true}) } else { skipped });
    }
    let msg = match (needless, obstacle, finished.status) {
        (Some(finding), ..) => {
            let (path, state) = finding.split_at(
                finding
                    .strip_suffix(" does not exist")
                    .or(finding.strip_suffix(" exists"))
                    .map_or(0, str::len),
            );
            format!("{} not run command since '{path}'{state}", if call.is_check { "Would" } else { "Did" })
        }
        (_, Some(cause), _) => cause.to_owned(),
        _ if call.is_check => "Command would have run if not in check mode".to_owned(),
        (.., 0) => String::new(),
        _ => "non-zero return code".to_owned(),
    };
    let is_signalled = finished.status > SIGNALLED && finished.report.get("signalled").is_some();
    let status = if is_signalled { SIGNALLED - finished.status } else { finished.status };
    let mut data = object(json!({"changed": needless.or(obstacle).is_none(), "rc": status, "msg": msg}));
    for (kind, key) in [("program", PROGRAM_ERROR), ("folder", FOLDER_ERROR)] {
        data.extend(finished.report.get(kind).map(|error| (key.to_owned(), error.into())));
    }
    if !is_module && msg.is_empty() {
        data.shift_remove("msg");
    }
    if call.is_check && obstacle.is_none() && !is_foreseeable {
        data.extend([("skipped".to_owned(), true.into()), ("changed".to_owned(), false.into())]);
    }
    if call.capture {
        let skipped = needless.map(|finding| format!("skipped, since {finding}"));
        for (name, text) in
            [("stdout", skipped.as_ref().unwrap_or(&finished.stdout)), ("stderr", &finished.stderr)]
        {
            data.insert(
                name.to_owned(),
                if is_module { text.trim_end_matches(['\r', '\n']) } else { text }.into(),
            );
        }
    }
    data
}

/// By drover's clock, in UTC.
fn times(start: Timestamp, end: Timestamp) -> Data {
    let written = |moment: Timestamp| {
        let moment = jiff::Timestamp::from_microsecond(moment.0).unwrap_or_default();
        moment.strftime(PYTHONS_TIME).to_string()
    };
    let (seconds, micros) = (end.since(start).as_secs(), end.since(start).subsec_micros());
    let delta = format!("{}:{:02}:{:02}.{micros:06}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    object(json!({"start": written(start), "end": written(end), "delta": delta}))
}
