//! Plants a different secret through every way in, and looks for each in every way out.
//!
//! A role runs over SSH with `--diff`, through a crash, a kill, a retry, a pause and a failure. A playbook, a graph and an
//! unreadable message come from the queue, and a job is launched and scheduled. A new way in belongs in [`PLANTED`], and a new route is found by itself.

mod routes;
mod search;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use drover_testkit::request::{chain, deploy, envelope, shell};
use drover_testkit::{Ansible, Daemon, Host, Marks, Queue, Quirk, Site, wait_for};
use serde_json::{Value, json};

use self::routes::{NAME, ROLES};
use self::search::{Planted, Reach, Search};
use crate::secrets::vault;
use crate::{DROVER, expect, serve};

/// drover knows that it is a secret.
const fn secret(way_in: &'static str, text: &'static str) -> Planted {
    Planted { way_in, text, barred_from: Reach::Operator }
}

/// drover cannot know that it is one, and gives it back only to an operator.
const fn given(way_in: &'static str, text: &'static str) -> Planted {
    Planted { way_in, text, barred_from: Reach::Shown }
}

/// A task has printed it, so it is shown. It is still stored encrypted.
const fn printed(way_in: &'static str, text: &'static str) -> Planted {
    Planted { way_in, text, barred_from: Reach::Stored }
}

static PLANTED: [Planted; 22] = [
    secret("a Vault file of variables", r#"Qm3"zä\Rk8-vars-Lw5"#),
    secret("a Vault file that is included", "Hy7cPn2-late-Xb9Td"),
    secret("a Vault file that is copied", "Zr4uVe6-copied-Gs1Ko"),
    secret("a !vault value", r#"Fj9'wö"Ca2-value-Nq6"#),
    secret("--secret", "Ud5iBx8-flag-Mh3Ye"),
    secret("Vault's password", crate::secrets::PASSWORD),
    secret("SSH's password", "Tg2oWl7-ssh-Pz4Ev"),
    secret("become's password", "Kn6aSd1-become-Jr8Cu"),
    secret("a private prompt", "Ow8eDm5-prompt-Vf2Ai"),
    secret("a password in the inventory", "Ib1yGt4-listed-Rc7Sx"),
    secret("a no_log task", "Ex3hLq9-quiet-Bw6Un"),
    secret("a module's no_log parameter", "Yv7kNf2-module-Da5Ho"),
    secret("a graph's password", "Ap4rZc6-graph-Wm9Li"),
    secret("a job's input", "Jq5wEz3-input-Kd8Rn"),
    secret("a credential's variable", "Vb2nHs6-variable-Ix4Mf"),
    secret("a credential's password", "Pu7cAy1-credential-Zg5Lw"),
    given("a graph's file", "Ls9tJu3-upload-Ek1Qb"),
    given("a graph's command", "Cz2gXo8-command-Th4Fy"),
    given("a parked message", "Mw6bRi1-parked-Sn3Gd"),
    printed("a playbook's output", "Nd8sKv5-notes-Uq7Pj"),
    printed("a graph's output", "Ge1mHa7-output-Oy2Zt"),
    printed("the output of a playbook from the queue", "Rx5fTb4-queued-Il8Wc"),
];

/// A node is told what to forget within seconds.
const CLEANING: Duration = Duration::from_secs(20);

fn planted(way_in: &str) -> &'static str {
    PLANTED.iter().find(|it| it.way_in == way_in).expect("it is planted").text
}

/// So that a value is in no file and in no variable, and comes about only in its task.
fn reversed(way_in: &str) -> String {
    planted(way_in).chars().rev().collect()
}

#[test]
fn no_secret_gets_out_on_sqlite_with_default_settings() {
    Trial::new(Site::new(DROVER).on_sqlite(), "").run();
}

#[test]
fn no_secret_gets_out_on_postgresql_with_a_key() {
    let site = Site::new(DROVER);
    expect(0, &mut site.drover(&["key", "new", "keys"]));
    Trial::new(site, "secrets_key_file = 'keys'").run();
}

struct Trial {
    site: Site,
    host: Host,
    daemon: Daemon,
    notifications: mpsc::Receiver<String>,
    search: Search,
}

impl Trial {
    fn new(site: Site, key_setting: &str) -> Self {
        let host = Host::with(&[Quirk::Unprivileged]);
        prepare_host(&host);
        prepare_project(&site, &host);
        let (webhook, notifications) = receive_notifications();
        let tokens = ROLES.map(|role| {
            format!("tokens.{role} = {{ role = '{role}', secret = '{}' }}\n", routes::token(role))
        });
        let settings = format!(
            "{key_setting}\nfetch_seconds = 1\nlog_level = 'trace'\n{}guards.{NAME}.hosts = 'idle'\nwebhooks.{NAME}.url = '{webhook}'\n\
             projects.{NAME} = {{ git = 'given/jobs', credentials = ['{NAME}'] }}\n\
             credentials.{NAME} = {{ env_command = 'cat given/env', vault_password_file = 'given/credential' }}",
            tokens.concat()
        );
        site.home.write("drover.toml", settings);
        site.home.write("tmp/.keep", "");
        let temporary = site.home.join("tmp").display().to_string();
        let daemon = serve(&site, &[("DROVER_CONFIG", "drover.toml"), ("TMPDIR", &temporary)]);
        Self { site, host, daemon, notifications, search: Search::new(&PLANTED) }
    }

    fn run(mut self) {
        let killed = self.submit_crash_and_kill();
        let failed = self.retry_pause_and_fail(&killed);
        self.send_through_the_queue();
        self.launch_and_keep_a_schedule();
        for id in [&killed, &failed] {
            let reports = [&["status", id][..], &["show", id], &["tasks", id, "web1"], &["why", id, "web1"]];
            reports.into_iter().for_each(|arguments| _ = self.ask(0, arguments));
            self.ask(0, &["logs", id, "web1"]);
            self.ask(2, &["watch", id]);
        }
        let never_answered = routes::call_all(&self.daemon, "GET", &mut self.search);
        // It has only what tasks have written on the daemon's machine, and none of these does.
        assert_eq!(
            Vec::from_iter(never_answered),
            ["/api/v1/deployments/{id}/file"],
            "the others were not really searched"
        );
        self.search_webhooks();
        self.search_node();
        self.search_storage();
        // These start and stop deployments, so they come last.
        routes::call_all(&self.daemon, "POST", &mut self.search);
        self.search.look(Reach::Shown, "the daemon's log", self.daemon.log());

        let Search { leaks, seen, .. } = self.search;
        assert!(leaks.is_empty(), "{} leaks:\n{}", leaks.len(), Vec::from_iter(leaks).join("\n"));
        for planted in PLANTED.iter().filter(|it| it.barred_from > Reach::Operator) {
            assert!(seen.contains(planted.way_in), "{} was not found where it belongs", planted.way_in);
        }
    }

    fn client(&self, arguments: &[&str]) -> Command {
        let mut command = self.site.drover(arguments);
        command.env("DROVER_SERVER", self.daemon.url()).env("DROVER_TOKEN", routes::token("operator"));
        command
    }

    /// Runs a command, and searches what it prints.
    #[track_caller]
    fn ask(&mut self, status: i32, arguments: &[&str]) -> String {
        let printed = expect(status, &mut self.client(arguments));
        self.search.look(Reach::Shown, &format!("drover {}", arguments[0]), &printed);
        printed.lines().next().unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn await_that(&self, id: &str, what: &str, mut has_come: impl FnMut(&Value) -> bool) -> Value {
        wait_for(what, || {
            let status = expect(0, &mut self.client(&["status", id, "--json"]));
            let status: Value = serde_json::from_str(&status).expect("JSON");
            let has_come = has_come(&status);
            assert!(
                has_come || status["ended_at"].is_null(),
                "{}",
                expect(0, &mut self.client(&["tasks", id, "web1"]))
            );
            has_come.then_some(status)
        })
    }

    fn submit_crash_and_kill(&mut self) -> String {
        let variables = json!({
            "ansible_user": "app", "ansible_become_method": "su",
            "gates": {"crash": self.host.held("crash"), "kill": self.host.held("kill")},
            "reversed": {"no_log": reversed("a no_log task"), "parameter": reversed("a module's no_log parameter")},
        });
        let flags = "submit project/site.yml --diff -v --vault-id prod@password --secret from_flag=@given/flag \
            --connection-password-file given/ssh --become-password-file given/become \
            --ssh-extra-args=-oPubkeyAuthentication=no -e";
        let id = self.ask(0, &Vec::from_iter(flags.split(' ').chain([&*variables.to_string()])));
        self.await_that(&id, "the task that a crash interrupts", |_| self.host.count("crash") > 0);
        self.daemon.crash();
        self.host.finish("crash");
        self.daemon.restart();
        self.await_that(&id, "the task that is killed", |_| self.host.count("kill") > 0);
        routes::call_all(&self.daemon, "GET", &mut self.search);
        self.ask(0, &["stop", "--kill", &id]);
        self.await_that(&id, "the kill", |status| status["state"] == "error");
        id
    }

    fn retry_pause_and_fail(&mut self, killed: &str) -> String {
        self.host.release("kill");
        let id = self.ask(0, &["retry", killed]);
        let paused = self.await_that(&id, "the pause", |status| status["state"] == "paused");
        self.search_database();
        self.ask(0, &["resume", &id]);
        let failed = self.await_that(&id, "the failure", |status| status["state"] == "error");
        for text in [&paused["reason"], &paused["holds"][0]["reason"], &failed["reason"]] {
            assert!(text.to_string().contains(planted("a playbook's output")), "{text}");
        }
        id
    }

    fn send_through_the_queue(&mut self) {
        let play = json!({
            "hosts": "web1", "gather_facts": false, "vars_prompt": [{"name": "answer"}],
            "tasks": [{"shell": format!(
                "echo {{{{ answer }}}} {{{{ hostvars.idle.ansible_password }}}} {{{{ '{}' | reverse }}}}; false",
                reversed("the output of a playbook from the queue")
            )}],
        });
        let playbook = json!({
            "playbook": "site.yml", "files": {"site.yml": json!([play]).to_string()},
            "answers": {"answer": planted("a private prompt")},
        });
        let parameters = json!({
            "path": "/var/tmp/uploaded", "data": planted("a graph's file"), "password": planted("a graph's password"),
        });
        let command = format!(
            ": {}; rm /var/tmp/uploaded; echo {} | rev; false",
            planted("a graph's command"),
            reversed("a graph's output")
        );
        let tasks = [
            json!({"id": "upload", "type": "upload_file", "parameters": parameters}),
            shell("print", command),
        ];
        self.site.controller.send_bytes(Queue::Requests, planted("a parked message").as_bytes(), false);
        for request in [
            envelope("playbook_deploy", "deploy_resp", playbook),
            deploy(json!({"web1": chain("web1", tasks)})),
        ] {
            let transcript = self.site.controller.deploy(&request);
            assert!(transcript.cause("web1").contains("exit status 1"), "{:?}", transcript.reports);
            self.search.look(Reach::Shown, "a report", json!(transcript.reports).to_string());
        }
    }

    fn launch_and_keep_a_schedule(&mut self) {
        let job = format!("{NAME}/{NAME}");
        let launch = ["launch", &job, "--input-file", "word=given/input"];
        self.ask(0, &[&launch[..], &["--preview"]].concat());
        let id = self.ask(0, &launch);
        self.await_that(&id, "the job", |status| status["state"] == "error");
        let jobs = "jobs: {shop: {playbook: site.yml, credentials: [shop], schedule: {every: 1}}}";
        commit_jobs(&self.site, jobs);
        let list = || {
            expect(0, &mut self.client(&["list", "--label", "schedule.due", "--state", "error", "--json"]))
        };
        wait_for("a scheduled run", || list().contains("schedule.due"));
        self.ask(0, &["jobs", "pause", &job]);
        let open = || expect(0, &mut self.client(&["list", "--state", "waiting,running,stopping", "--json"]));
        wait_for("the last of them", || open().trim() == "[]");
        for arguments in [&["logs", &id, "web1"][..], &["show", &id], &["jobs"], &["audit"]] {
            self.ask(0, arguments);
        }
    }

    fn search_webhooks(&mut self) {
        let mut bodies = String::new();
        wait_for("the webhook to hear of four ends", || {
            bodies.extend(self.notifications.try_iter());
            bodies.matches(r#""deployment.error""#).count() >= 4
        });
        assert!(bodies.contains(planted("a playbook's output")), "{bodies}");
        self.search.look(Reach::Shown, "a webhook", bodies);
    }

    /// All but the files that the role was to write, which have the secrets whole.
    fn search_node(&mut self) {
        let written = self.host.run("cd /srv/shop; cat shop.conf key.pem alone quiet; rm -f *");
        let arrived =
            Vec::from_iter(self.search.find(written.as_bytes()).into_iter().map(|(it, _)| it.way_in));
        assert!(
            PLANTED[..5].iter().chain(&PLANTED[10..11]).all(|it| arrived.contains(&it.way_in)),
            "{written}"
        );
        let list = "find /home /root /run /srv /tmp /var -type f -size +0 ! -path '*/records/code/*'";
        let read_all = || {
            let paths = String::from_utf8_lossy(&self.host.try_run(list).stdout).into_owned();
            Vec::from_iter(paths.lines().filter_map(|path| Some((path.to_owned(), self.host.read(path)?))))
        };
        let (began, mut files) = (Instant::now(), read_all());
        while began.elapsed() < CLEANING
            && files.iter().any(|(_, text)| !self.search.find(text.as_bytes()).is_empty())
        {
            files = read_all();
        }
        files
            .into_iter()
            .for_each(|(path, text)| self.search.look(Reach::Stored, &format!("the node's {path}"), text));
    }

    fn search_database(&mut self) {
        let dump = match self.site.database_url.strip_prefix("sqlite:") {
            None => self.site.database.dump(),
            Some(file) => {
                let script =
                    "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).iterdump(), sep='\\n')";
                expect(
                    0,
                    self.site.home.command(Ansible::NEWEST.program("python")).args(["-c", script, file]),
                )
            }
        };
        assert!(dump.contains("Be killed"), "the dump lacks the rows");
        self.search.look_in_dump("the database", &dump);
    }

    fn search_storage(&mut self) {
        self.search_database();
        let home = self.site.home.path().to_owned();
        let database = ["drover.db", "drover.db-wal"].map(|name| home.join(name));
        let folders = [".ansible", ".cache", ".local", "tmp"]
            .into_iter()
            .flat_map(|name| files_below(&home.join(name)));
        for path in folders.chain(database) {
            let place = path.strip_prefix(&home).unwrap_or(&path).display().to_string();
            self.search.look(Reach::Stored, &place, std::fs::read(&path).unwrap_or_default());
        }
        let began = Instant::now();
        let helpers = || expect(0, self.site.home.command("ls").arg("tmp")).matches("drover-helper-").count();
        while helpers() > 0 && began.elapsed() < CLEANING {}
        self.search.leaks.extend((helpers() > 0).then(|| "a helper's folder is left".to_owned()));
    }
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_below(&entry.path())).collect(),
        Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
    }
}

/// Its old settings have each secret at each of Base64's three places, for the plugin that reads them for a diff.
fn prepare_host(host: &Host) {
    let passwords = format!("app:{}\nroot:{}\n", planted("SSH's password"), planted("become's password"));
    host.write("/root/passwords", passwords);
    host.run("chpasswd -c SHA512 < /root/passwords; rm /root/passwords");
    let old = ["", " ", "  "]
        .map(|shift| String::from_iter(PLANTED[..8].iter().map(|it| format!("{shift}{}\n", it.text))));
    host.write("/srv/shop/shop.conf", old.concat());
    host.write("/srv/shop/notes", planted("a playbook's output"));
}

fn prepare_project(site: &Site, host: &Host) {
    let (home, project) =
        (&site.home, Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/ansible/leaks/project"));
    expect(0, home.command("cp").arg("-r").arg(project).arg("."));
    site.list_host("web1", host);
    site.list([format!(
        "idle ansible_host=127.0.0.1 ansible_password={}",
        planted("a password in the inventory")
    )]);
    let variable = |name: &str, way_in| json!({name: planted(way_in)}).to_string();
    let sealed = [
        ("project/group_vars/all.yml", variable("from_vars_file", "a Vault file of variables")),
        ("project/roles/shop/vars/late.yml", variable("from_include", "a Vault file that is included")),
        ("project/roles/shop/files/key.pem", planted("a Vault file that is copied").to_owned()),
    ];
    sealed.iter().for_each(|(path, content)| _ = home.write(path, content));
    vault(home, &Vec::from_iter(["encrypt"].into_iter().chain(sealed.iter().map(|(path, _)| *path))));
    let value = vault(home, &["encrypt_string", planted("a !vault value"), "--name", "from_value"]);
    home.write("project/host_vars/web1.yml", value);
    for (name, way_in) in [("flag", "--secret"), ("ssh", "SSH's password"), ("become", "become's password")] {
        home.write(format!("given/{name}"), planted(way_in));
    }
    home.write("given/input", planted("a job's input"));
    home.write("given/credential", planted("a credential's password"));
    home.write("given/env", format!("WORD={}", planted("a credential's variable")));
    let task =
        r#"shell: "echo {{ word | default }} {{ lookup('env', 'WORD') }} {{ lookup('file', '%') }}; false""#;
    let task = task.replace('%', &home.join("given/credential").to_string_lossy());
    home.write("given/jobs/site.yml", format!("- {{hosts: web1, gather_facts: false, tasks: [{task}]}}"));
    commit_jobs(
        site,
        "jobs: {shop: {playbook: site.yml, credentials: [shop], inputs: {word: {type: secret}}}}",
    );
}

fn commit_jobs(site: &Site, jobs: &str) {
    site.home.write("given/jobs/drover-jobs.yml", jobs);
    let script = "cd given/jobs; git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Jobs";
    expect(0, site.home.command("sh").args(["-ec", script]));
}

/// A webhook's URL, and the requests that it gets.
fn receive_notifications() -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, receiver)) = (TcpListener::bind("127.0.0.1:0").expect("a port"), mpsc::channel());
    let url = format!("http://{}/", listener.local_addr().expect("an address"));
    let take = |mut stream: std::net::TcpStream| {
        let mut reader = BufReader::new(&stream);
        let head =
            Vec::from_iter(reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        let mut request = head.join("\n");
        reader.take(length).read_to_string(&mut request).ok()?;
        stream.write_all(b"HTTP/1.1 204 Taken\r\nconnection: close\r\n\r\n").ok().map(|()| request)
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().filter_map(take).try_for_each(|it| sender.send(it))
    });
    (url, receiver)
}
