//! `ur-l0-rs devices`

use std::io::{self, Write};

use anyhow::{Result, bail};

use crate::description::{Description, Device, Strategy};

const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 12;

pub fn main(json: bool, out: &mut impl Write) -> Result<()> {
    let description = Description::ask()?;
    match json {
        true => writeln!(out, "{}", serde_json::to_string_pretty(&description)?)?,
        false => print(&description, out)?,
    }
    if let Some(error) = description.error {
        bail!("{error}\n`ur-l0-rs doctor` tells what to do.");
    }
    Ok(())
}

pub fn print(description: &Description, out: &mut impl Write) -> io::Result<()> {
    let mut numbers = 0..;
    for platform in &description.platforms {
        let (driver, api) = (&platform.driver_version, &platform.api_version);
        writeln!(out, "Platform: driver {driver}, Level Zero {api}")?;
        print_list(out, 2, "extensions", &platform.extensions)?;
        for (device, number) in platform.devices.iter().zip(&mut numbers) {
            print_device(out, 2, &number.to_string(), device, None)?;
        }
    }
    Ok(())
}

/// Of a partition, only what differs from its parent.
fn print_device(
    out: &mut impl Write,
    indent: usize,
    number: &str,
    device: &Device,
    parent: Option<&Device>,
) -> io::Result<()> {
    let Device { name, kind, compute_units, .. } = device;
    let gibibytes = device.memory_bytes as f64 / f64::from(1 << 30);
    let size = format!("{compute_units} compute units, {gibibytes:.1} GiB");
    writeln!(out, "{:indent$}{kind} {number}: {name}, {size}", "")?;
    let inherited = parent.map(details).unwrap_or_default();
    for (label, items) in details(device).iter().filter(|detail| !inherited.contains(detail)) {
        print_list(out, indent + 2, label, items)?;
    }
    for (index, partition) in device.partitions.iter().enumerate() {
        print_device(out, indent + 2, &format!("{number}.{index}"), partition, Some(device))?;
    }
    Ok(())
}

fn details(device: &Device) -> Vec<(&'static str, Vec<String>)> {
    let mut identity = vec![
        if device.integrated { "integrated" } else { "discrete" }.into(),
        format!("id {}", device.device_id),
        format!("architecture {}", device.architecture),
    ];
    identity.extend(device.pci_address.iter().map(|address| format!("PCI {address}")));
    vec![
        ("identity", identity),
        ("strategy", in_words(&device.strategy)),
        ("features", device.features.clone()),
        ("extensions", device.extensions.clone()),
    ]
}

fn in_words(strategy: &Strategy) -> Vec<String> {
    let either = |holds, yes: &str, no: &str| if holds { yes } else { no }.to_owned();
    vec![
        either(strategy.batched, "batches", "immediate lists"),
        either(strategy.in_order_lists, "ordered by the driver", "ordered by barriers"),
        either(strategy.counter_based_events, "counter-based events", "ordinary events"),
        match strategy.out_of_order_lanes {
            1 => "one stream".into(),
            streams => format!("up to {streams} streams"),
        },
        either(strategy.copy_offload, "copy offload", "no copy offload"),
        either(strategy.launch_with_arguments, "one call a launch", "a call for each argument"),
    ]
}

fn print_list(
    out: &mut impl Write,
    indent: usize,
    label: &str,
    items: &[String],
) -> io::Result<()> {
    let mut line = format!("{:indent$}{:LABEL_WIDTH$}", "", format!("{label}:"));
    for (index, item) in items.iter().enumerate() {
        if index > 0 && line.len() + item.len() >= WIDTH {
            writeln!(out, "{}", line.trim_end())?;
            line = " ".repeat(indent + LABEL_WIDTH);
        }
        line.extend([item.as_str(), if index + 1 < items.len() { ", " } else { "" }]);
    }
    writeln!(out, "{}", line.trim_end())
}
