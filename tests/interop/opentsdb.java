import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;

/** HBase in one process on loopback, with OpenTSDB's tables. Arguments: a folder and a port. */
class Storage {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = HBaseConfiguration.create();
        String[][] pairs = {
            {"hbase.tmp.dir", arguments[0]},
            {"hadoop.tmp.dir", arguments[0]},
            {"hbase.rootdir", "file://" + arguments[0] + "/hbase"},
            {"hbase.zookeeper.property.clientPort", arguments[1]},
            {"hbase.master.hostname", "localhost"},
            {"hbase.unsafe.regionserver.hostname", "localhost"},
            {"hbase.master.ipc.address", "127.0.0.1"},
            {"hbase.regionserver.ipc.address", "127.0.0.1"},
            {"hbase.master.port", "0"},
            {"hbase.regionserver.port", "0"},
            {"hbase.master.info.port", "-1"},
            {"hbase.regionserver.info.port", "-1"},
            {"hbase.unsafe.stream.capability.enforce", "false"},
            {"hbase.wal.provider", "filesystem"},
            {"hbase.master.wait.on.regionservers.timeout", "500"},
        };
        for (String[] pair : pairs) {
            settings.set(pair[0], pair[1]);
        }
        MiniZooKeeperCluster zooKeeper = new MiniZooKeeperCluster(settings);
        zooKeeper.addClientPort(Integer.parseInt(arguments[1]));
        zooKeeper.startup(new File(arguments[0], "zookeeper"));
        LocalHBaseCluster cluster = new LocalHBaseCluster(settings);
        cluster.startup();
        while (cluster.getActiveMaster() == null || !cluster.getActiveMaster().isInitialized()) {
            Thread.sleep(100);
        }
        Admin admin = ConnectionFactory.createConnection(settings).getAdmin();
        create(admin, "tsdb", "t");
        create(admin, "tsdb-uid", "id", "name");
        System.out.println("the tables are ready");
        cluster.join();
    }

    static void create(Admin admin, String name, String... families) throws Exception {
        TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(TableName.valueOf(name));
        for (String family : families) {
            table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(family));
        }
        admin.createTable(table.build());
    }
}
