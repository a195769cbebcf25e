//! Each input here would take gigabytes if it were read in full.

use std::fs::File;

use drover_testkit::{Queue, Scratch, Site, request};
use flate2::{Compress, Compression, FlushCompress};
use serde_json::json;

use crate::{DROVER, REQUEST, answer};

/// Memory is capped at 256 MiB, and processor time, which other work on the machine does not inflate, at 20 s.
fn assert_refused_within_caps(home: &Scratch, arguments: &str, expected: &str) {
    let capped = format!("ulimit -d 262144 && ulimit -t 20 && exec \"$0\" {arguments}");
    let checked = answer(home.command("sh").args(["-c", &capped, DROVER]).env("TOKIO_WORKER_THREADS", "2"));
    assert!(checked.status != 0 && checked.errors.contains(expected), "{checked:?}");
}

#[test]
fn a_zlib_bomb_is_parked_and_the_next_request_is_served() {
    // After a full flush a block stands alone, so it can be repeated without deflating gigabytes.
    let mut deflater = Compress::new(Compression::default(), true);
    let [first, next] = [(); 2].map(|()| {
        let mut block = Vec::with_capacity(1 << 16);
        deflater.compress_vec(&vec![b' '; 1 << 20], &mut block, FlushCompress::Full).unwrap();
        block
    });
    let mut site = Site::new(DROVER);
    let daemon = site.serve(&["--simulate"]);
    site.controller.send_bytes(Queue::Requests, &[first, next.repeat(4096)].concat(), true);
    assert_eq!(site.controller.deploy(&request::deploy(json!({"1": []}))).status(), Some("ready"));
    assert_eq!(site.database.query("SELECT cause FROM parked"), ["the body is larger than 512 MiB"]);
    assert!(daemon.peak_mib() < 800, "{} MiB", daemon.peak_mib());
}

#[test]
fn an_alias_bomb_is_refused() {
    let home = Scratch::new();
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
    home.write("bomb.yml", "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>());
    home.write("r.yml", REQUEST);
    assert_refused_within_caps(&home, "check bomb.yml", "the aliases in this file stand for more than");
    assert_refused_within_caps(
        &home,
        "check r.yml -i bomb.yml",
        "the aliases in this file stand for more than",
    );
}

#[test]
fn an_inventory_of_endless_ranges_is_refused() {
    let home = Scratch::new();
    home.write("r.yml", REQUEST);
    home.write("wide", "h[0:999][0:999][0:999]");
    home.write("repeated", "h[1:99999]\n".repeat(10_000));
    assert_refused_within_caps(&home, "check r.yml -i wide", "more than 250000 hosts");
    assert_refused_within_caps(&home, "check r.yml -i repeated", "hosts are listed more than");
}

#[test]
fn bottomless_nesting_is_refused() {
    let home = Scratch::new();
    for name in ["deep.json", "deep.yml"] {
        home.write(name, "[".repeat(1 << 20) + &"]".repeat(1 << 20));
        assert_refused_within_caps(&home, &format!("check {name}"), "nest");
    }
}

#[test]
fn an_oversized_file_is_refused_unread() {
    let home = Scratch::new();
    File::create(home.join("sparse.json")).unwrap().set_len(8 << 30).unwrap();
    assert_refused_within_caps(&home, "check sparse.json", "larger than 512 MiB");
}
