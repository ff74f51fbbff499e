import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's broker and its own clients, in one JVM.
 *
 * <p>A connection to the control port carries one order and its answer, both in JSON. Bytes are
 * written as Latin-1 text.
 */
public final class Broker {
    private static final ObjectMapper JSON = new ObjectMapper();
    private final Map<String, Object> client;
    private final Admin admin;

    private Broker(String address) {
        client = Map.of("bootstrap.servers", address);
        admin = Admin.create(client);
    }

    /** Takes the broker's properties, its address, the control port, and options of `format`. */
    public static void main(String[] arguments) throws Exception {
        var format = new ArrayList<>(List.of("format", "--ignore-formatted", "-c", arguments[0]));
        format.addAll(List.of(arguments).subList(3, arguments.length));
        kafka.tools.StorageTool.execute(format.toArray(String[]::new), System.out);
        new Thread(() -> kafka.Kafka.main(new String[] {arguments[0]})).start();

        var broker = new Broker(arguments[1]);
        while (!broker.isUp()) {
            Thread.sleep(100);
        }
        int port = Integer.parseInt(arguments[2]);
        try (var control = new ServerSocket(port, 50, InetAddress.getLoopbackAddress())) {
            while (true) {
                Socket socket = control.accept();
                new Thread(() -> broker.serve(socket)).start();
            }
        }
    }

    private boolean isUp() throws InterruptedException {
        try {
            return !admin.describeCluster().nodes().get().isEmpty();
        } catch (java.util.concurrent.ExecutionException error) {
            return false;
        }
    }

    private void serve(Socket socket) {
        try (socket) {
            byte[] order = socket.getInputStream().readAllBytes();
            if (order.length > 0) {
                socket.getOutputStream().write(JSON.writeValueAsBytes(answer(JSON.readTree(order))));
            }
        } catch (java.io.IOException error) {
            error.printStackTrace();
        }
    }

    private Map<String, Object> answer(JsonNode order) {
        String name = order.get("name").asText();
        try {
            return Map.of("ok", switch (order.get("do").asText()) {
                case "create" -> create(name, order);
                case "produce" -> produce(name, order);
                case "consume" -> consume(name);
                case "committed" -> committed(name);
                case "rewind" -> rewind(name);
                case "members" -> members(name);
                default -> throw new IllegalArgumentException(order.toString());
            });
        } catch (Exception error) {
            return Map.of("error", error.toString());
        }
    }

    private boolean create(String name, JsonNode order) throws Exception {
        var configs = new HashMap<String, String>();
        order.get("configs").properties().forEach(it -> configs.put(it.getKey(), it.getValue().asText()));
        var topic = new NewTopic(name, order.get("partitions").asInt(), (short) 1).configs(configs);
        admin.createTopics(List.of(topic)).all().get();
        return true;
    }

    /** Deals the values to the partitions in turn. */
    private boolean produce(String topic, JsonNode order) throws Exception {
        var config = new HashMap<>(client);
        JsonNode commit = order.path("commit");
        if (commit.isBoolean()) {
            config.put("transactional.id", topic);
        }
        Long time = order.hasNonNull("time") ? Long.valueOf(order.get("time").asLong()) : null;
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
            if (commit.isBoolean()) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            int partitions = producer.partitionsFor(topic).size();
            var sent = new ArrayList<Future<?>>();
            for (JsonNode text : order.get("values")) {
                byte[] value = text.isNull() ? null : text.asText().getBytes(StandardCharsets.ISO_8859_1);
                sent.add(producer.send(new ProducerRecord<>(topic, sent.size() % partitions, time, null, value)));
            }
            for (Future<?> result : sent) {
                result.get();
            }
            if (commit.asBoolean()) {
                producer.commitTransaction();
            } else if (commit.isBoolean()) {
                producer.abortTransaction();
            }
        }
        return true;
    }

    /** Every message of the topic, each with the partition that this client would give its key. */
    private List<Object> consume(String topic) {
        var messages = new ArrayList<Object>();
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(client, bytes, bytes)) {
            List<TopicPartition> partitions = consumer.partitionsFor(topic).stream()
                    .map(it -> new TopicPartition(topic, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var message = new HashMap<String, Object>();
                    message.put("value", new String(record.value(), StandardCharsets.ISO_8859_1));
                    message.put("partition", record.partition());
                    message.put("time", record.timestamp());
                    if (record.key() != null) {
                        message.put("key", new String(record.key(), StandardCharsets.UTF_8));
                        message.put("home", BuiltInPartitioner.partitionForKey(record.key(), partitions.size()));
                    }
                    messages.add(message);
                }
            }
        }
        return messages;
    }

    private List<Long> committed(String group) throws Exception {
        var offsets = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
        return offsets.values().stream().map(it -> it.offset()).toList();
    }

    /** Sets each of the group's offsets to zero, as an operator would. */
    private boolean rewind(String group) throws Exception {
        var offsets = new HashMap<>(admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get());
        offsets.replaceAll((partition, offset) -> new OffsetAndMetadata(0));
        admin.alterConsumerGroupOffsets(group, offsets).all().get();
        return true;
    }

    /** How many partitions each member has. */
    private List<Integer> members(String group) throws Exception {
        var members = admin.describeConsumerGroups(List.of(group)).all().get().get(group).members();
        return members.stream().map(it -> it.assignment().topicPartitions().size()).toList();
    }
}
