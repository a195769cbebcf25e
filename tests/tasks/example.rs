//! examples/guestbook. Test hosts cannot reach each other, so one host plays all its nodes, at an address for each.

use drover_testkit::{Host, Scratch, Transcript};

use crate::DROVER;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/guestbook");

fn deploy(home: &Scratch, arguments: &[&str]) -> Transcript {
    let request = format!("{EXAMPLE}/deploy.yaml");
    let run = home
        .command(DROVER)
        .args(["run", &request, "--reports", "-"])
        .args(arguments)
        .output()
        .expect("drover");
    eprintln!("{}", String::from_utf8_lossy(&run.stderr));
    Transcript::of_lines(&String::from_utf8_lossy(&run.stdout))
}

#[test]
fn the_guestbook_serves_although_one_web_node_fails() {
    let (home, host) = (Scratch::new(), Host::start());
    home.write(
        "hosts.ini",
        ["master", "db1", "web1", "web2", "web3"].map(|uid| host.inventory_line(uid)).join("\n"),
    );
    // web2 has no address to serve on.
    host.run(r"printf '127.0.0.1 db1\n127.0.0.11 web1\n127.0.0.13 web3\n' >>/etc/hosts");

    let transcript = deploy(&home, &["-i", "hosts.ini"]);

    assert_eq!(transcript.outcome(), "ready: db1=ready master=ready web1=ready web2=error web3=ready");
    host.run(r#"busybox wget -qO- --post-data "it's me" http://web1:8080/cgi-bin/guestbook"#);
    assert_eq!(host.run("busybox wget -qO- http://web3:8080/cgi-bin/guestbook"), "it's me\n");

    host.run("echo 127.0.0.12 web2 >>/etc/hosts");
    assert!(!deploy(&home, &["-i", "hosts.ini"]).outcome().contains("error"));
    assert_eq!(host.run("busybox wget -qO- http://web2:8080/cgi-bin/guestbook"), "it's me\n");
}

#[test]
fn the_guestbook_tolerates_neither_a_failed_database_nor_two_failed_web_nodes() {
    let (home, inventory) = (Scratch::new(), format!("{EXAMPLE}/inventory.ini"));
    for (failing, group) in [("task:schema", "db"), ("task:serve@web1,web2", "web")] {
        let transcript = deploy(&home, &["-i", &inventory, "--simulate", "--fail", failing]);
        assert!(
            transcript.status() == Some("error") && transcript.error().contains(group),
            "{}",
            transcript.outcome()
        );
    }
}
