//! `make demo`: the whole stack, one request, and its reports as they arrive.

use std::error::Error;
use std::io::{self, IsTerminal};
use std::{env, fs};

use drover_testkit::{Postgres, RabbitMq, Site};
use serde_json::Value;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [binary, request, inventory] = &arguments[..] else {
        return Err("usage: demo DROVER REQUEST INVENTORY".into());
    };
    let body: Value = serde_json::from_slice(&fs::read(request)?)?;

    println!("Starting PostgreSQL, RabbitMQ and drover, on loopback and in temporary folders.");
    let (postgres, broker) = (Postgres::start(), RabbitMq::start());
    let mut site = Site::on(fs::canonicalize(binary)?, &postgres, &broker);
    site.list([fs::read_to_string(inventory)?]);
    let daemon = site.serve(&[]);
    println!("\n  Dashboard  {}/#token={}", daemon.url(), site.token());
    println!("  Database   psql {} -c 'TABLE node_states'", site.database.url());
    println!("  Broker     {}", site.amqp_url);

    println!("\nPublishing {request}. Its reports:\n");
    site.controller.send(&body);
    let mut shown = 0;
    let outcome = loop {
        let transcript = site.controller.await_that(&body, "a report", |so_far| so_far.reports.len() > shown);
        transcript.reports[shown..].iter().for_each(show);
        shown = transcript.reports.len();
        if transcript.status().is_some() {
            break transcript.outcome();
        }
    };
    println!("\n{outcome}");

    if io::stdin().is_terminal() {
        println!("\nThe stack is still running. Press Enter to remove it.");
        io::stdin().read_line(&mut String::new())?;
    }
    Ok(())
}

fn show(report: &Value) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let line = |subject: &str, news: String| {
        let (seq, progress) = (report["seq"].to_string(), report["progress"].as_u64().unwrap_or_default());
        println!("  {seq:>3} {progress:>4}%  {subject:<12} {}", news.trim_end());
    };
    for entry in report["nodes"].as_array().into_iter().flatten() {
        let node = entry["uid"].as_str().unwrap_or("(sync point)");
        if let Some(status) = entry["task_status"].as_str() {
            line(node, format!("task {}: {status}", text(&entry["deployment_graph_task_name"])));
        }
        if let Some(status) = entry["status"].as_str() {
            line(node, format!("{} {}", status.to_uppercase(), text(&entry["error_msg"])));
        }
    }
    if let Some(status) = report["status"].as_str() {
        line("deployment", format!("{} {}", status.to_uppercase(), text(&report["error"])));
    }
}
