//! One-row commits through a server on loopback, against those of embedded threads, on a table at a
//! LOCATION. Then one client's rate while strangers hold connections and send garbage.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use skep::{Options, TableOptions, Warehouse};
use skep_benches::Result;
use skep_server::{Port, Server, Settings};

const ROUNDS: usize = 5;
const CLIENTS: usize = 16;
const IDLE_CONNECTIONS: usize = 1000;
const TURN: Duration = Duration::from_secs(3);
const TOKEN: &str = "bench";

fn row() -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1])) as ArrayRef)])?)
}

fn warehouse(dir: &Path) -> Result<Warehouse> {
    let warehouse = skep::connect(dir.join("warehouse"))?;
    warehouse.create_table(
        "t",
        row()?.schema_ref(),
        TableOptions::new().location(dir.join("t")),
    )?;
    Ok(warehouse)
}

fn serve(dir: &Path) -> Result<Server> {
    let settings = Settings {
        token: TOKEN.into(),
        certificate: None,
        is_insecure: false,
        lease: Duration::from_secs(30),
        idle_timeout: Duration::from_secs(300),
        max_connections: 4096,
        max_message: 64 << 20,
    };
    Ok(Port::bind("127.0.0.1:0", settings)?.serve(warehouse(dir)?)?)
}

fn commits_per_second(committers: &[Warehouse]) -> Result<f64> {
    let (row, start) = (row()?, Instant::now());
    let commit = |warehouse: &Warehouse| {
        let (table, mut commits) = (warehouse.table("t")?, 0);
        while start.elapsed() < TURN {
            commits += table.append(&row)?.rows_inserted;
        }
        Ok::<_, skep::Error>(commits)
    };
    let commits = std::thread::scope(|scope| {
        let threads = Vec::from_iter(committers.iter().map(|it| scope.spawn(|| commit(it))));
        threads
            .into_iter()
            .map(|it| Ok(it.join().map_err(|_| "a committer panicked")??))
            .sum::<Result<u64>>()
    })?;
    Ok(commits as f64 / start.elapsed().as_secs_f64())
}

fn embedded() -> Result<f64> {
    let dir = tempfile::tempdir()?;
    commits_per_second(&vec![warehouse(dir.path())?; CLIENTS])
}

/// Sends oversized, cut and garbled messages, about 500 a second, before and after a greeting.
fn pester(address: SocketAddr, is_over: &AtomicBool) -> std::io::Result<()> {
    let garbage: [&[u8]; 3] = [&[255; 4096], &[200, 0, 0, 0, 1], &[4, 0, 0, 0, 255, 255, 255, 255]];
    let greetings = [Vec::new(), skep_metastore::wire::greeting(TOKEN)];
    for (greeting, garbage) in greetings.iter().cycle().zip(garbage.iter().cycle()) {
        if is_over.load(Ordering::Relaxed) {
            break;
        }
        let _ = TcpStream::connect(address)?.write_all(&[greeting, *garbage].concat());
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn served(clients: usize, is_pestered: bool) -> Result<f64> {
    let dir = tempfile::tempdir()?;
    let server = serve(dir.path())?;
    let address = server.address()?;
    let connect = |_| Options::new().token(TOKEN).connect(format!("skep://{address}"));
    let clients = (0..clients).map(connect).collect::<skep::Result<Vec<_>>>()?;
    let mut idle = Vec::new();
    for number in 0..if is_pestered { IDLE_CONNECTIONS } else { 0 } {
        let mut stream = TcpStream::connect(address)?;
        // Half of them show the token, and so are not turned out.
        if number % 2 == 0 {
            stream.write_all(&skep_metastore::wire::greeting(TOKEN))?;
        }
        idle.push(stream);
    }
    let is_over = AtomicBool::new(!is_pestered);
    let rate = std::thread::scope(|scope| {
        let pest = scope.spawn(|| pester(address, &is_over));
        let rate = commits_per_second(&clients);
        is_over.store(true, Ordering::Relaxed);
        pest.join().map_err(|_| "the pest panicked")??;
        rate
    })?;
    drop((clients, idle));
    server.stop()?;
    Ok(rate)
}

fn compare(
    heading: &str,
    first: impl Fn() -> Result<f64>,
    second: impl Fn() -> Result<f64>,
) -> Result<()> {
    println!("| {heading} | Ratio |\n| --- | --- | --- |");
    let mut ratios = Vec::new();
    for _ in 0..ROUNDS {
        let (first, second) = (first()?, second()?);
        println!("| {first:.0} | {second:.0} | {:.2} |", second / first);
        ratios.push(second / first);
    }
    ratios.sort_by(f64::total_cmp);
    println!("The median ratio is {:.2}\n", ratios[ROUNDS / 2]);
    Ok(())
}

fn main() -> Result<()> {
    compare("Commits/s of 16 threads | Of 16 clients", embedded, || served(CLIENTS, false))?;
    compare("Commits/s of one client | Beside strangers", || served(1, false), || served(1, true))
}
