use drover_inventory::Position;
use drover_inventory::yaml::{parse, parse_leniently};
use serde_json::{Value, json};

fn value(text: &str) -> Value {
    parse(text).unwrap().to_json()
}

fn error(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

#[test]
fn unquoted_words_are_typed_as_in_yaml_1_1() {
    assert_eq!(
        value(
            "[yes, Off, ~, 0644, 0x1f, 0b11, 1_000, -5, 1:30, 1.5, .5, 1.0e+3, 1:30.5, !!float 2, !!int '3']"
        ),
        json!([true, false, null, 420, 31, 3, 1000, -5, 90, 1.5, 0.5, 1000.0, 90.5, 2.0, 3])
    );
}

#[test]
fn words_that_only_look_typed_stay_text() {
    for word in
        ["y", "n", "1e3", "1.0e3", "0o644", "089", "1.2.3", "22:80", "2024-01-02", "yES", "+", "0x", "."]
    {
        assert_eq!(value(&format!("[{word} ]"))[0], word);
    }
    assert_eq!(value("['yes', \"1\", !!str 2]"), json!(["yes", "1", "2"]));
}

#[test]
fn a_block_ends_with_a_newline_only_if_the_file_does() {
    assert_eq!([value("|\n  x"), value("|\n  x\n")], ["x", "x\n"]);
}

#[test]
fn keys_stay_as_written() {
    assert_eq!(value("{007: a, no: b, 1: c, ~: d}"), json!({"007": "a", "no": "b", "1": "c", "null": "d"}));
}

#[test]
fn keys_and_values_know_their_places() {
    let root = parse("é: 1\nlist:\n  - x\nnone:\nlast: 2\n").unwrap();
    let at = |line, column| Position { line, column };
    assert_eq!(root.get("é").unwrap().at, at(1, 4));
    assert_eq!(root.as_map().unwrap()[1].at, at(2, 1));
    assert_eq!(root.get("list").unwrap().as_list().unwrap()[0].at, at(3, 5));
    assert_eq!(root.get("none").unwrap().at.line, 4);
}

#[test]
fn own_keys_win_over_merged_ones_and_an_earlier_merge_over_a_later() {
    let merged = value("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}");
    assert_eq!(merged["c"], json!({"x": 3, "y": 1, "z": 2}));
}

#[test]
fn a_second_merge_key_is_listed_as_a_repeat() {
    let read = parse_leniently("a: &a {x: 1}\nb:\n  <<: *a\n  <<: {y: 2}\n").unwrap();
    assert_eq!(read.root.to_json()["b"], json!({"x": 1, "y": 2}));
    assert!(read.repeats[0].to_string().starts_with("line 4, column 3: `<<` is given twice"));
}

#[test]
fn every_unsupported_tag_and_repeated_key_is_listed() {
    let read = parse_leniently("a: !vault |\n  x\nb: !safe y\nb: !!binary '*'\n").unwrap();
    assert_eq!(
        read.mistakes.iter().chain(&read.repeats).map(ToString::to_string).collect::<Vec<_>>(),
        [
            "line 3, column 4: the YAML tag !safe is not supported",
            "line 4, column 4: the value of !!binary is not Base64",
            "line 4, column 1: the key \"b\" is given twice",
        ]
    );
    assert!(error("a: !vault x").contains("!vault"));
}

#[test]
fn an_unquoted_template_gets_a_hint() {
    for text in ["a: {{ x }}", "a: {{ x }}/bin", "- {{ x }}"] {
        assert!(error(text).contains("needs quotes"), "{text}: {}", error(text));
    }
}

#[test]
fn a_no_break_space_gets_a_hint() {
    assert!(error("a:\u{a0}1\nb: 2\n").contains("no-break space"));
}

#[test]
fn a_file_holds_one_document_at_most() {
    assert_eq!(value("# nothing\n"), Value::Null);
    assert_eq!(value("---\na: 1\n---\n"), json!({"a": 1}));
    assert!(error("a: 1\n---\nb: 2\n").starts_with("line 3"));
}

#[test]
fn aliases_cannot_multiply_without_bound() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","));
    let bomb = "a0: &a0 x\n".to_owned() + &(1..30).map(level).collect::<String>();
    assert!(error(&bomb).contains("aliases"));
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), ["*a"; 200].join(","));
    assert!(error(&long_text).contains("aliases"));
    assert!(error("a: &a [*a]").contains("contains it"));
}

#[test]
fn nesting_is_bounded_through_aliases_too() {
    let nested = |inner: &str, depth| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(parse(&nested("x", 64)).is_ok());
    assert!(error(&nested("x", 65)).contains("nested"));
    assert!(error(&format!("- &a {}\n- {}", nested("x", 40), nested("*a", 40))).contains("nested"));
}

#[test]
fn json_text_keeps_every_value_on_its_line() {
    let root = parse("# note\na: &a\n  - 1\n\n  - |\n    two\n    lines\nb: *a\n").unwrap();
    assert_eq!(
        root.to_json_text(),
        "\n{\"a\":\n[1,\n\n\n\"two\\nlines\\n\"],\n\n\"b\":[1,\"two\\nlines\\n\"]}"
    );
}
