use std::fs;

use drover_testkit::{Scratch, wait_for};

#[test]
fn a_scratch_folder_takes_its_detached_processes_with_it() {
    let scratch = Scratch::new();
    let detach = "setsid sh -c 'echo $$ > pid; exec sleep 600' > /dev/null 2>&1 &";
    assert!(scratch.command("sh").args(["-c", detach]).status().unwrap().success());
    let pid: u32 = wait_for("the process to start", || scratch.read("pid").trim().parse().ok());
    let is_alive = || fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    let folder = scratch.path().to_owned();
    assert!(is_alive());

    drop(scratch);
    assert!(!folder.exists());
    wait_for("the process to end", || !is_alive());
}
