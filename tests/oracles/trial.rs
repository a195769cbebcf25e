//! Runs one project under both tools, on local hosts, and compares what they did.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use drover_model::Blob;
use drover_testkit::{Ansible, Scratch};
use serde::{Deserialize, Serialize};

use crate::generator::{LOG, Project};
use crate::recap;

/// Ansible's exit statuses for a project that it cannot load, or cannot go on with.
const UNLOADABLE: [i32; 3] = [1, 4, 250];
const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/oracles/playbook_server.py");
const PRINTED: &str = "printed";

/// A folder in which one project after another runs. drover then asks ansible-core only once what it is.
pub(crate) struct Bench {
    ansible: Ansible,
    /// It starts when Ansible is first needed, and ends with its standard input.
    server: RefCell<Option<Child>>,
    home: Scratch,
}

#[derive(Serialize, Deserialize)]
struct Run {
    status: Option<i32>,
    printed: String,
    /// Each line has a task's name, its host, and what it saw.
    log: Vec<String>,
}

impl Bench {
    pub(crate) fn new(ansible: Ansible) -> Self {
        Self { ansible, server: RefCell::default(), home: Scratch::new() }
    }

    pub(crate) fn unpack(&self, project: &Project) -> PathBuf {
        let folder = self.home.path().join("project");
        // The folder itself stays, since drover remembers it by its inode.
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path())).unwrap();
        }
        project.texts().for_each(|(path, text)| _ = self.home.write(format!("project/{path}"), text));
        folder
    }

    /// `tool` gets the project's folder and the arguments, and gives the exit status and what was printed.
    fn run(&self, project: &Project, tool: impl FnOnce(&Path, &[String]) -> (Option<i32>, Vec<u8>)) -> Run {
        let folder = self.unpack(project);
        let arguments = [["site.yml", "-i", "hosts.yml"].map(String::from).into(), project.flags.concat()];
        let (status, printed) = tool(&folder, &arguments.concat());
        let log = std::fs::read_to_string(folder.join(LOG)).unwrap_or_default();
        Run {
            status,
            printed: String::from_utf8_lossy(&printed).into_owned(),
            log: log.lines().map(str::to_owned).collect(),
        }
    }

    fn ask_server(&self, folder: &Path, arguments: &[String]) -> (Option<i32>, Vec<u8>) {
        let (printed, mut server) = (self.home.path().join(PRINTED), self.server.borrow_mut());
        let server = server.get_or_insert_with(|| {
            let mut command = self.home.command(self.ansible.program("python"));
            self.ansible.lend(&mut command).current_dir(folder).args(["-B", SERVER]).arg(&printed);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
        });
        // With more forks, the first host to answer decides the order of an include's groups.
        let arguments = serde_json::json!([&["--forks=1".to_owned()], arguments].concat());
        writeln!(server.stdin.as_ref().unwrap(), "{arguments}").unwrap();
        let status = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().expect("an answer");
        (status.unwrap().parse().ok(), std::fs::read(printed).unwrap())
    }

    /// Ansible takes most of the time, so its results are kept in the target folder.
    fn under_ansible(&self, project: &Project) -> Run {
        let digest = Blob::new(format!("{} {project}", self.ansible.0)).digest;
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("oracle/{digest}.json"));
        if let Some(run) = std::fs::read(&kept).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            return run;
        }
        let run = self.run(project, |folder, arguments| self.ask_server(folder, arguments));
        std::fs::create_dir_all(kept.parent().unwrap()).unwrap();
        std::fs::write(kept, serde_json::to_vec(&run).unwrap()).unwrap();
        run
    }

    /// `TRIED_DROVER` names another binary, such as an optimised one.
    fn under_drover(&self, project: &Project) -> Run {
        let drover = std::env::var_os("TRIED_DROVER").unwrap_or(env!("CARGO_BIN_EXE_drover").into());
        self.run(project, |folder, arguments| {
            let mut command = self.home.command(drover);
            self.ansible.lend(&mut command).current_dir(folder).arg("run").args(arguments);
            let output = command.stdin(Stdio::null()).output().unwrap();
            (output.status.code(), [output.stdout, output.stderr].concat())
        })
    }

    pub(crate) fn differs_though_it_loads(&self, project: &Project) -> bool {
        let theirs = self.under_ansible(project);
        !UNLOADABLE.contains(&theirs.status.unwrap()) && {
            let ours = self.under_drover(project);
            ours.status != Some(4) && difference(project, &ours, &theirs).is_some()
        }
    }

    /// How the two differ, if they do.
    pub(crate) fn compare(&self, project: &Project) -> Option<String> {
        let (theirs, ours) = (self.under_ansible(project), self.under_drover(project));
        let found = difference(project, &ours, &theirs)?;
        let complaints = |run: &Run| {
            let lines = run
                .printed
                .lines()
                .filter(|line| ["fatal", "failed:", "ERROR", "error"].iter().any(|word| line.contains(word)));
            Vec::from_iter(lines.take(3).map(|line| format!("{line:.260}"))).join("\n      ")
        };
        Some(format!(
            "{found}\n    drover said {}\n    Ansible said {}",
            complaints(&ours),
            complaints(&theirs)
        ))
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        // Waiting closes its standard input.
        _ = self.server.take().map(|mut server| server.wait());
    }
}

fn difference(project: &Project, ours: &Run, theirs: &Run) -> Option<String> {
    let first = |what: &str, ours: Vec<String>, theirs: Vec<String>| {
        let place = (0..ours.len().max(theirs.len())).find(|&ix| ours.get(ix) != theirs.get(ix))?;
        Some(format!(
            "{what}, at line {place}\n    drover  {:?}\n    Ansible {:?}",
            ours.get(place),
            theirs.get(place)
        ))
    };
    let hosts =
        std::collections::BTreeSet::from_iter(ours.log.iter().chain(&theirs.log).map(|line| word(line, 1)));
    let of_host = |run: &Run, host| run.log.iter().filter(|line| word(line, 1) == host).cloned().collect();
    let recap = |run: &Run| Vec::from_iter(recap::read(&run.printed).iter().map(|row| format!("{row:?}")));
    hosts
        .into_iter()
        .find_map(|host| first("what a host did", of_host(ours, host), of_host(theirs, host)))
        .or_else(|| {
            first("the order across hosts", in_steps(ours), in_steps(theirs)).filter(|_| project.is_in_step)
        })
        .or_else(|| first("the recap", recap(ours), recap(theirs)))
        .or_else(|| {
            (ours.status != theirs.status)
                .then(|| format!("it exits with {:?}, and Ansible with {:?}", ours.status, theirs.status))
        })
}

fn word(line: &str, position: usize) -> &str {
    line.split(' ').nth(position).unwrap_or_default()
}

/// The hosts that run one task side by side may do so in any order.
fn in_steps(run: &Run) -> Vec<String> {
    let step = |lines: &[String]| {
        let mut counts = BTreeMap::<&str, usize>::new();
        lines.iter().for_each(|line| *counts.entry(word(line, 1)).or_default() += 1);
        format!("{} {counts:?}", word(&lines[0], 0))
    };
    run.log.chunk_by(|one, other| word(one, 0) == word(other, 0)).map(step).collect()
}
