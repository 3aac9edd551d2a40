import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.Executors;

/** Monitors, parking, the JIT compiler and the parallel collector: all use pthread locks. */
class Work {
    static final int THREADS = 8;
    static final int ROUNDS = 5000;
    static long total;

    static synchronized void count() {
        total++;
    }

    public static void main(String[] arguments) throws InterruptedException {
        var garbage = new ArrayBlockingQueue<byte[]>(16);
        var pool = Executors.newFixedThreadPool(THREADS);
        for (int thread = 0; thread < THREADS; thread++) {
            pool.submit(() -> {
                for (int round = 0; round < ROUNDS; round++) {
                    count();
                    garbage.put(new byte[10_000]);
                }
                return null;
            });
        }
        long bytes = 0;
        for (int taken = 0; taken < THREADS * ROUNDS; taken++) {
            bytes += garbage.take().length;
        }
        pool.shutdown();
        System.out.println(total + " " + bytes);
    }
}
