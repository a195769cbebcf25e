use std::io::Write;

use drover_nailgun::{Request, inflate, limits, read};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::json;

use crate::{CONTEXT, plan_of};

const ZLIB: Option<&str> = Some("application/x-gzip");

#[test]
fn only_a_whole_zlib_stream_inflates() {
    for size in [0, 100, 4096, 100_000] {
        let (body, mut encoder) = (vec![b'x'; size], ZlibEncoder::new(Vec::new(), Compression::default()));
        encoder.write_all(&body).unwrap();
        let wire = encoder.finish().unwrap();
        assert_eq!(inflate(&wire, ZLIB).unwrap(), body);
        assert!(inflate(&wire[..wire.len() - 1], ZLIB).unwrap_err().message.contains("cut short"));
    }
    assert!(inflate(b"{}", ZLIB).unwrap_err().message.contains("not a zlib stream"));
    assert!(inflate(b"{}", Some("lzma")).unwrap_err().message.contains("lzma"));
    assert!(inflate(b"{}", Some(&"z".repeat(1000))).unwrap_err().message.len() < 200);
    assert_eq!(*inflate(b"{}", None).unwrap(), *b"{}");
}

#[test]
fn a_body_that_is_no_json_has_nobody_to_answer() {
    for body in [&b""[..], b"{", b"[]", b"\xff\xfe", b"{} {}", &[b'['; 100_000]] {
        assert!(read(body).is_err());
    }
    let too_many = format!("[{}]", vec!["{}"; limits::REQUESTS_IN_A_LIST + 1].join(","));
    assert!(read(too_many.as_bytes()).is_err());
}

#[test]
fn each_member_of_a_list_stands_alone() {
    let body = json!([
        ["task_deploy", "resp", {"task_uuid": "u"}],
        {"method": "task_deploy"},
        {"args": {"task_uuid": "nul\u{0}"}},
        {"args": {"task_uuid": "x".repeat(256)}},
        {"respond_to": [], "args": {"task_uuid": "u"}},
        {"respond_to": "resp", "args": {"task_uuid": 7}},
    ])
    .to_string();
    let mut members = read(body.as_bytes()).unwrap();
    let last = members.pop().unwrap().unwrap();
    assert_eq!(last.recipient().map(|to| [to.respond_to, to.task_uuid]), Some(["resp".into(), "7".into()]));
    assert_eq!(last.request(&CONTEXT).err().unwrap().message, "method: is required");
    assert_eq!(
        members.into_iter().map(|member| member.err().unwrap().message).collect::<Vec<_>>(),
        [
            "a request: must be an object",
            "args: is required",
            "args: task_uuid: must not hold a NUL",
            "args: task_uuid: must not be longer than 255 bytes",
            "respond_to: must be text",
        ]
    );
}

#[test]
fn a_stop_names_its_target_and_a_playbook_keeps_its_arguments() {
    let body = "\u{feff}[{\"method\": \"stop_deploy_task\", \"args\": {\"task_uuid\": 1, \"stop_task_uuid\": \"t\"}},\r\n\
                {\"method\": \"playbook_deploy\", \"args\": {\"task_uuid\": 2}}]";
    let members = read(body.as_bytes()).unwrap();
    let requests: Vec<_> =
        members.into_iter().map(|member| member.unwrap().request(&CONTEXT).unwrap()).collect();
    assert!(matches!(&requests[0], Request::Stop { target, .. } if target == "t"));
    assert!(matches!(&requests[1], Request::Playbook(args) if args.get() == "{\"task_uuid\": 2}"));
}

#[test]
fn a_playbooks_arguments_are_bounded_before_anyone_builds_a_tree_of_them() {
    let refusal = plan_of("playbook_deploy", json!({"variables": vec![0; limits::VALUES]})).unwrap_err();
    assert_eq!(refusal.message, "args: there are more than 1000000 keys and values");
}

#[test]
fn another_method_is_refused_by_name() {
    assert!(plan_of("granular_deploy", json!({})).unwrap_err().message.contains("\"granular_deploy\""));
}
