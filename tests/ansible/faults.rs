//! The daemon, the helper and the link fail at every step of a module and of a plugin. No step runs twice.

use drover_testkit::{Daemon, Host, Marks, Site, wait_for};

use crate::{DROVER, check_out, expect, serve, write_play};

const STEPS: [&str; 5] = ["module", "one", "two", "three", "background"];

struct Campaign {
    site: Site,
    host: Host,
    daemon: Daemon,
}

impl Campaign {
    fn new() -> Self {
        let (site, host) = (Site::new(DROVER), Host::start());
        check_out(&site.home, &[&host]);
        let daemon = serve(&site, &[]);
        Self { site, host, daemon }
    }

    /// Each step is held. `round` keeps the marks apart from an earlier deployment's.
    fn submit(&self, round: &str) -> String {
        let [module, one, two, three, background] =
            STEPS.map(|step| self.host.held(&format!("{round}{step}")));
        self.site.home.write(
            "included.yml",
            format!("- {{steps: {{commands: [\"{one}; echo 1\", \"{two}\", \"{three}\"]}}, register: talk}}"),
        );
        let tasks = [
            format!("{{runner: {{command: \"{module}; echo included\"}}, register: first}}"),
            "add_host: {name: 'after-{{ first.stdout }}', groups: added}".to_owned(),
            "include_tasks: '{{ first.stdout }}.yml'".to_owned(),
            format!("{{shell: \"{background}\", async: 300, poll: 0, register: job}}"),
            "{async_status: {jid: '{{ job.ansible_job_id }}'}, register: now, until: now is finished, retries: 300, delay: 1}".to_owned(),
            "assert: {that: \"talk.said == ['1', '', ''] and groups.added == ['after-included']\"}".to_owned(),
        ];
        write_play(&self.site.home, &tasks.map(|task| format!("    - {task}\n")).concat());
        self.site.ask(&self.daemon, &["submit", "play.yml"])
    }

    /// `strike` comes while each step runs, and before it ends.
    fn survives(&mut self, mut strike: impl FnMut(&mut Self, &str)) {
        let id = self.submit("");
        for step in STEPS {
            wait_for(step, || {
                let status = self.site.ask(&self.daemon, &["status", &id]);
                assert!(!status.contains("error"), "{status}");
                self.host.count(step) > 0
            });
            strike(self, step);
        }
        self.site.await_status(&self.daemon, &id, "ready");
        assert_eq!(STEPS.map(|step| self.host.runs(step)), [(1, 1); 5]);
    }

    /// The daemon's own processes that run the helper, and their forks.
    fn helpers(&self) -> Vec<String> {
        let children = |parent: String| {
            let found = self
                .site
                .home
                .command("pgrep")
                .args(["-f", "drover-helper-", "-P", &parent])
                .output()
                .expect("pgrep");
            Vec::from_iter(String::from_utf8_lossy(&found.stdout).lines().map(str::to_owned))
        };
        children(self.daemon.id().to_string())
            .into_iter()
            .flat_map(|helper| [children(helper.clone()), vec![helper]].concat())
            .collect()
    }
}

#[test]
fn a_daemon_that_is_killed_in_every_step_repeats_none() {
    Campaign::new().survives(|campaign, step| {
        campaign.daemon.crash();
        campaign.host.finish(step);
        campaign.daemon.restart();
    });
}

#[test]
fn a_link_that_is_cut_in_every_step_repeats_none() {
    Campaign::new().survives(|campaign, step| {
        let logins = campaign.host.logins();
        campaign.host.run("pkill -KILL -f '^sshd(-session)?: root'");
        wait_for("drover to log in again", || campaign.host.logins() > logins);
        campaign.host.finish(step);
    });
}

#[test]
fn a_helper_that_is_killed_in_any_step_fails_no_more_than_its_plugin() {
    let campaign = Campaign::new();
    for (struck, name) in STEPS.into_iter().enumerate().take(4) {
        let (round, id) = (format!("{struck}-"), campaign.submit(&format!("{struck}-")));
        let steps = STEPS.map(|step| format!("{round}{step}"));
        steps.iter().filter(|step| **step != steps[struck]).for_each(|step| campaign.host.release(step));
        campaign.host.await_mark(&steps[struck]);
        expect(0, campaign.site.home.command("kill").arg("-KILL").args(campaign.helpers()));
        campaign.host.release(&steps[struck]);

        let is_in_plugin = name != "module";
        let status =
            campaign.site.await_status(&campaign.daemon, &id, if is_in_plugin { "error" } else { "ready" });
        let shown = campaign.site.ask(&campaign.daemon, &["status", &id]);
        assert_eq!(shown.contains("its plugin died"), is_in_plugin, "{status}");
        let expected: [usize; 5] = std::array::from_fn(|step| usize::from(step <= struck || !is_in_plugin));
        assert_eq!(steps.map(|step| campaign.host.count(&step)), expected);
    }
}

#[test]
fn a_timeout_and_a_kill_end_a_plugins_command() {
    let Campaign { site, host, daemon } = &Campaign::new();
    let step =
        |name| format!("    - {{steps: {{commands: [\"{}\", \"{}\"]}}", host.held(name), host.mark("never"));
    write_play(
        &site.home,
        &format!("{}, timeout: 3, ignore_errors: true}}\n{}}}", step("timed"), step("killed")),
    );
    let id = site.ask(daemon, &["submit", "play.yml"]);
    host.await_mark("killed");
    site.ask(daemon, &["stop", "--kill", &id]);
    site.await_status(daemon, &id, "error");
    assert_eq!((host.runs("timed"), host.runs("killed"), host.count("never")), ((1, 0), (1, 0), 0));
    assert_eq!(host.run("pgrep -cf '[s]leep 0.05' || true").trim(), "0");
}

#[test]
fn a_timeout_and_a_kill_end_a_plugins_own_work() {
    let Campaign { site, host, daemon } = &Campaign::new();
    let plugin = "import os, time\nfrom ansible.plugins.action import ActionBase\n\
        class ActionModule(ActionBase):\n  def run(self, tmp=None, task_vars=None):\n    \
        with open(self._task.args['mark'], 'w') as mark: mark.write(str(os.getpid()))\n    time.sleep(600)\n";
    site.home.write("action_plugins/sleeps.py", plugin);
    let task = |mark| format!("    - {{sleeps: {{mark: '{}'}}", site.home.join(mark).display());
    let never = format!("    - shell: \"{}\"", host.mark("never"));
    let tasks =
        format!("{}, timeout: 5, ignore_errors: true}}\n{}}}\n{never}", task("timed"), task("killed"));
    write_play(&site.home, &tasks);
    let id = site.ask(daemon, &["submit", "play.yml"]);
    wait_for("the second plugin", || {
        std::fs::read(site.home.join("killed")).is_ok_and(|pid| !pid.is_empty())
    });
    site.ask(daemon, &["stop", "--kill", &id]);
    site.await_status(daemon, &id, "error");
    for mark in ["timed", "killed"] {
        wait_for(mark, || !std::path::Path::new("/proc").join(site.home.read(mark)).join("cwd").exists());
    }
    assert_eq!(host.count("never"), 0);
}
