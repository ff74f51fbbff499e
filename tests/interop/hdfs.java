import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/**
 * A name node, two data nodes and Hadoop's own client, in one JVM and on loopback.
 *
 * <p>The arguments are a folder, the name node's port, and a port for commands. A command is one
 * line. Its answer ends in "ok", unless it has failed.
 */
public final class Hdfs {
    private final Configuration settings = new HdfsConfiguration();
    private final DataNode[] dataNodes = new DataNode[2];
    private final String folder;
    private final DistributedFileSystem client;

    public static void main(String[] arguments) {
        try {
            new Hdfs(arguments[0], arguments[1]).serve(Integer.parseInt(arguments[2]));
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private Hdfs(String folder, String port) throws Exception {
        this.folder = folder;
        settings.set("fs.defaultFS", "hdfs://127.0.0.1:" + port);
        settings.set("hadoop.tmp.dir", folder);
        settings.set("dfs.namenode.http-address", "127.0.0.1:0");
        settings.set("dfs.datanode.address", "127.0.0.1:0");
        settings.set("dfs.datanode.ipc.address", "127.0.0.1:0");
        settings.set("dfs.datanode.http.address", "127.0.0.1:0");
        settings.set("dfs.datanode.hostname", "127.0.0.1");
        settings.setInt("dfs.replication", dataNodes.length);
        // Leases are recovered, and dead nodes noticed, in seconds.
        settings.set("dfs.heartbeat.interval", "1s");
        settings.setInt("dfs.namenode.heartbeat.recheck-interval", 2000);
        settings.setInt("dfs.namenode.safemode.extension", 0);
        settings.setBoolean("dfs.namenode.redundancy.considerLoad", false);
        settings.setInt("ipc.client.connect.max.retries", 0);
        settings.setInt("dfs.client.retry.window.base", 100);
        DefaultMetricsSystem.setMiniClusterMode(true);

        if (!new File(folder, "dfs/name").exists()) {
            NameNode.format(new Configuration(settings));
        }
        NameNode nameNode = new NameNode(new Configuration(settings));
        for (int index = 0; index < dataNodes.length; index++) {
            startDataNode(index);
        }
        while (nameNode.getNamesystem().getNumLiveDataNodes() < dataNodes.length) {
            Thread.sleep(50);
        }
        client = (DistributedFileSystem) FileSystem.get(settings);
    }

    private void startDataNode(int index) throws IOException {
        Configuration own = new Configuration(settings);
        own.set("dfs.datanode.data.dir", folder + "/data" + index);
        dataNodes[index] = DataNode.createDataNode(new String[0], own);
    }

    private void serve(int port) throws IOException {
        try (ServerSocket listener = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
            while (true) {
                try (Socket peer = listener.accept()) {
                    var in = new InputStreamReader(peer.getInputStream(), StandardCharsets.UTF_8);
                    String line = new BufferedReader(in).readLine();
                    if (line != null) {
                        String[] words = line.split(" ", 2);
                        obey(words[0], words[1], peer.getOutputStream());
                        peer.getOutputStream().write("ok".getBytes(StandardCharsets.UTF_8));
                    }
                } catch (IOException error) {
                    System.err.println(error);
                }
            }
        }
    }

    private void obey(String command, String argument, OutputStream out) throws IOException {
        switch (command) {
            case "read" -> {
                if (client.exists(new Path(argument))) {
                    read(client.getFileStatus(new Path(argument)), out);
                }
            }
            case "touch" -> client.create(new Path(argument)).close();
            case "delete" -> client.delete(new Path(argument), true);
            case "give-away" -> {
                client.mkdirs(new Path(argument));
                client.setOwner(new Path(argument), "logger", null);
            }
            case "stop-data-node" -> dataNodes[Integer.parseInt(argument)].shutdown();
            case "start-data-node" -> startDataNode(Integer.parseInt(argument));
            default -> throw new IOException("there is no command " + command);
        }
    }

    /** Writes a line about each file, and then its content. */
    private void read(FileStatus file, OutputStream out) throws IOException {
        Path path = file.getPath();
        if (file.isDirectory()) {
            for (FileStatus child : client.listStatus(path)) {
                read(child, out);
            }
            return;
        }
        boolean isClosed = client.isFileClosed(path);
        try (InputStream in = client.open(path)) {
            byte[] content = in.readAllBytes();
            String about = String.join("\t", path.toUri().getPath(), "" + isClosed,
                    file.getOwner(), "" + file.getReplication(), "" + content.length);
            out.write((about + "\n").getBytes(StandardCharsets.UTF_8));
            out.write(content);
        }
    }
}
