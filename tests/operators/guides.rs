//! The guides work as they are written, and the manual's links lead somewhere.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_testkit::{Ansible, Port, Process, RabbitMq, Scratch};

use crate::desk::BINARY;

/// The daemon's address in the guides. Each test has another.
const ADDRESS: &str = "127.0.0.1:7440";

/// A command of a `console` block, and lines that it must print.
struct Step {
    command: String,
    shown: Vec<String>,
}

impl Step {
    fn is_unfinished(&self) -> bool {
        self.command.ends_with('\\') || self.command.contains("<< 'END'") && !self.command.ends_with("\nEND")
    }

    fn status(&self) -> &str {
        self.command.split_once("# exits with ").map_or("0", |(_, status)| status)
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(page: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(page)).unwrap()
}

fn steps(guide: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    let blocks = guide.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    for line in blocks.flat_map(str::lines) {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push(Step { command: command.to_owned(), shown: Vec::new() }),
            (None, Some(step)) if step.is_unfinished() => write!(step.command, "\n{line}").unwrap(),
            (None, Some(step)) => step.shown.push(line.to_owned()),
            (None, None) => panic!("a block begins with {line:?}, which is no command"),
        }
    }
    steps
}

/// `…` stands for any text, and the width of a gap does not count.
fn fits(shown: &str, printed: &str) -> bool {
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let printed = squeezed(printed);
    let mut parts = shown.split('…').map(squeezed);
    let rest = printed.strip_prefix(&parts.next().unwrap_or_default());
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(&part)?.1))).is_some()
}

/// A home with the examples in it, short of what following a guide has left there.
fn fresh_clone() -> Scratch {
    let home = Scratch::new();
    let copy = "tar -cC \"$0\" --exclude=machines --exclude='*.token' examples | tar -x";
    assert!(home.command("sh").args(["-c", copy]).arg(repository()).status().unwrap().success());
    home
}

/// Types all the steps into one shell, which leaves each one's output and status in its home.
fn script(steps: &[Step]) -> String {
    assert!(!steps.is_empty(), "there is no command to run");
    let mut script = String::new();
    for (number, step) in steps.iter().enumerate() {
        let (command, status) = (&step.command, step.status());
        writeln!(script, "{{ {command}\n}} > ~/{number}.out 2>&1; status=$?").unwrap();
        writeln!(script, "echo $status > ~/{number}.status; [ $status = {status} ] || exit").unwrap();
    }
    script
}

fn judge(step: &Step, status: &str, printed: &str) {
    let command = &step.command;
    assert_eq!(status.trim(), step.status(), "$ {command}\n{printed}");
    for shown in &step.shown {
        assert!(printed.lines().any(|line| fits(shown, line)), "no {shown:?} from\n$ {command}\n{printed}");
    }
}

fn follow(steps: &[Step], equip: impl Fn(&mut Command)) {
    let (home, port) = (fresh_clone(), Port::reserve());
    let (address, folder) = (port.address().to_string(), Path::new(BINARY).parent().unwrap().display());
    let script = format!("PATH='{folder}':$PATH\n{}", script(steps).replace(ADDRESS, &address));
    let mut shell = home.command("bash");
    equip(shell.args(["-c", &script]).env("DROVER_LISTEN", &address).env("no_proxy", "*"));
    let mut shell = Process::spawn(shell, home.join("shell.log"));
    for (number, step) in steps.iter().enumerate() {
        let status = format!("{number}.status");
        drover_testkit::wait_for(&step.command, || {
            home.read(&status).ends_with('\n') || shell.exit_status().is_some()
        });
        judge(step, &home.read(&status), &home.read(format!("{number}.out")));
    }
}

#[test]
fn a_team_that_comes_from_awx_gets_its_jobs_on_the_installed_package() {
    let (host, steps) = (crate::package::installed(), steps(&read("docs/guides/from-awx.md")));
    host.write("/home/deploy/guide", script(&steps));
    host.try_run("cd /home/deploy; timeout 600 sudo -u deploy bash guide");
    for (number, step) in steps.iter().enumerate() {
        let [status, printed] =
            ["status", "out"].map(|kind| host.read(&format!("/home/deploy/{number}.{kind}")));
        judge(step, &status.unwrap_or_default(), &printed.unwrap_or_default());
    }
}

#[test]
fn the_first_rollout_fails_and_is_retried_without_ansible_core() {
    follow(&steps(&read("docs/guides/first-rollout.md")), |_| ());
}

#[test]
fn a_repository_is_checked_rehearsed_and_run_as_under_ansible() {
    follow(&steps(&read("docs/guides/from-ansible.md")), |shell| _ = Ansible::NEWEST.lend(shell));
}

#[test]
fn a_job_submits_and_waits_while_somebody_else_approves() {
    follow(&steps(&read("docs/guides/ci.md")), |_| ());
}

#[test]
fn a_zone_gets_a_worker_whose_user_cannot_publish_a_request() {
    let broker = RabbitMq::start();
    let address = broker.port().address().to_string();
    let guide = read("docs/guides/workers.md").replace("127.0.0.1:5672", &address);
    let own_broker = format!("rabbitmqctl() {{ ({:?} \"$@\"); }}", broker.rabbitmqctl());
    let mut steps = steps(&guide);
    steps.insert(0, Step { command: own_broker, shown: Vec::new() });
    follow(&steps, |_| ());
    let may_publish = |user, exchange| {
        RabbitMq::lets_publish(&format!("amqp://{user}:{user}-password@{address}/fleet"), exchange, "naily")
    };
    assert_eq!(
        ["naily", ""].map(|exchange| (may_publish("daemon", exchange), may_publish("eu", exchange))),
        [(true, false); 2]
    );
}

#[test]
fn the_readmes_examples_end_as_it_says() {
    let readme = read("README.md");
    let commands = readme.lines().filter_map(|line| line.strip_prefix("cargo run -- "));
    let step = |arguments| Step { command: format!("drover {arguments}"), shown: Vec::new() };
    follow(&Vec::from_iter(commands.map(step)), |_| ());
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let is_kept = |character: &char| character.is_alphanumeric() || "-_ ".contains(*character);
    read(page).lines().filter(|line| line.starts_with('#')).any(|heading| {
        String::from_iter(heading.chars().filter(is_kept)).trim().to_lowercase().replace(' ', "-") == anchor
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = repository();
    let top = ["README.md", "CHANGELOG.md"].map(|name| root.join(name));
    let mut broken = Vec::new();
    for page in ["docs", "examples"].into_iter().flat_map(|folder| pages(&root.join(folder))).chain(top) {
        let text = read(&page);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !(target.exists() && (anchor.is_empty() || has_heading(&target, anchor))) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
