import java.util.Arrays;
import org.apache.beam.sdk.expansion.service.ExpansionServer;
import org.apache.beam.sdk.expansion.service.ExpansionService;

/**
 * Serves Beam's Java transforms to Python pipelines. Arguments: HOST PORT [pipeline options].
 *
 * <p>Beam's own main method listens on every interface, and the service inside the job server takes no
 * options.
 */
public class LoopbackExpansionService {
  public static void main(String[] args) throws Exception {
    ExpansionService service = new ExpansionService(Arrays.copyOfRange(args, 2, args.length));
    ExpansionServer.create(service, args[0], Integer.parseInt(args[1]));
    Thread.currentThread().join();
  }
}
