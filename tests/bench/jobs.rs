//! Projects that are large, and that have many schedules.

use std::time::{Duration, Instant};

use drover_testkit::{Daemon, Marks, Site};

use crate::usage::{succeed, total_cpu_seconds};
use crate::{figure, percentile, shrunk, site};

fn serve(site: &Site, jobs: &str) -> Daemon {
    site.list_local(["web1"]);
    site.home.write("git/drover-jobs.yml", jobs);
    site.home.write(
        "git/site.yml",
        format!("- {{hosts: web1, gather_facts: false, tasks: [shell: \"{}\"]}}", site.home.mark("began")),
    );
    let commit =
        "cd git; git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Jobs";
    succeed(site.home.command("sh").args(["-ec", commit]));
    site.serve_with("projects.shop.git = 'git'")
}

pub(crate) fn launch() {
    let site = site();
    for file in 0..shrunk(5000) {
        let text = String::from_iter((0..60).map(|line| format!("setting_{line} = {}\n", fastrand::u64(..))));
        site.home.write(format!("git/roles/role{}/files/{file}.conf", file / 25), text);
    }
    let daemon = serve(&site, "jobs: {release: {playbook: site.yml}}");
    let time = |earlier: usize| {
        let began = Instant::now();
        let id = site.ask(&daemon, &["launch", "shop/release"]);
        drover_testkit::wait_for("the first task", || site.home.count("began") > earlier);
        (began.elapsed().as_secs_f64(), site.await_status(&daemon, &id, "ready")).0
    };
    figure("the first launch", time(0), "s", None);
    figure("later ones, median", percentile((1..=9).map(time).collect(), 50), "s", Some(1.0));
}

pub(crate) fn schedules() {
    // It holds one fetch.
    const WINDOW: Duration = Duration::from_secs(60);
    let job = |number| {
        format!(
            "  job{number}: {{playbook: site.yml, schedule: {{cron: {} 3 29 2 *, zone: Europe/Berlin}}}}\n",
            number % 60
        )
    };
    let site = site();
    let daemon = serve(&site, &format!("jobs:\n{}", String::from_iter((0..shrunk(1000)).map(job))));
    assert_eq!(site.read(&daemon, &["jobs"]).as_array().map(Vec::len), Some(shrunk(1000)));
    // The schedules are still being stored.
    std::thread::sleep(Duration::from_secs(5));
    let before = total_cpu_seconds(daemon.id());
    std::thread::sleep(WINDOW);
    let share = (total_cpu_seconds(daemon.id()) - before) / WINDOW.as_secs_f64();
    figure("share of one core, with git", share * 100.0, "%", Some(2.0));
}
